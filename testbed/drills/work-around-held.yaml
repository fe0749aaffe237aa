version: 1
summary: With one of two nodes held, a drain, a scale-down, rollouts and a stranded pod all leave the site serving
topology:
  nodes: 2
workload:
  manifests:
    - apiVersion: apps/v1
      kind: Deployment
      metadata: {name: shrinks}
      spec:
        replicas: 2
        selector: {matchLabels: {app: shrinks}}
        template:
          metadata: {labels: {app: shrinks}}
          spec:
            topologySpreadConstraints:
              - {topologyKey: kubernetes.io/hostname, maxSkew: 1, whenUnsatisfiable: DoNotSchedule, nodeTaintsPolicy: Honor, labelSelector: {matchLabels: {app: shrinks}}}
            terminationGracePeriodSeconds: 1
            containers: [{name: main, image: "holdfast.local/busybox:1"}]
    - apiVersion: apps/v1
      kind: Deployment
      metadata: {name: rolls}
      spec:
        replicas: 2
        selector: {matchLabels: {app: rolls}}
        template:
          metadata: {labels: {app: rolls}}
          spec:
            topologySpreadConstraints:
              - {topologyKey: kubernetes.io/hostname, maxSkew: 1, whenUnsatisfiable: DoNotSchedule, nodeTaintsPolicy: Honor, labelSelector: {matchLabels: {app: rolls}}}
            terminationGracePeriodSeconds: 1
            containers: [{name: main, image: "holdfast.local/busybox:1"}]
    - apiVersion: apps/v1
      kind: StatefulSet
      metadata: {name: db}
      spec:
        replicas: 2
        selector: {matchLabels: {app: db}}
        template:
          metadata: {labels: {app: db}}
          spec:
            topologySpreadConstraints:
              - {topologyKey: kubernetes.io/hostname, maxSkew: 1, whenUnsatisfiable: DoNotSchedule, nodeTaintsPolicy: Honor, labelSelector: {matchLabels: {app: db}}}
            terminationGracePeriodSeconds: 1
            containers: [{name: main, image: "holdfast.local/busybox:1"}]
    - apiVersion: apps/v1
      kind: Deployment
      metadata: {name: late}
      spec:
        replicas: 0
        selector: {matchLabels: {app: late}}
        template:
          metadata: {labels: {app: late}}
          spec:
            topologySpreadConstraints:
              - {topologyKey: kubernetes.io/hostname, maxSkew: 1, whenUnsatisfiable: DoNotSchedule, nodeTaintsPolicy: Honor, labelSelector: {matchLabels: {app: late}}}
            terminationGracePeriodSeconds: 1
            containers: [{name: main, image: "holdfast.local/busybox:1"}]
    - apiVersion: batch/v1
      kind: CronJob
      metadata: {name: report}
      spec:
        schedule: "* * * * *"
        jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: "holdfast.local/busybox:1"}]}}}}
steps:
  - configure site-1 with maxHold=7d
  - run on cloud kubectl -n $NAMESPACE create job first --from cronjob/report
  - await on cloud kubectl -n $NAMESPACE events --for cronjob/report | grep 'UnsafeInOutage.*concurrencyPolicy'
  - await on cloud kubectl -n $NAMESPACE events --for cronjob/report | grep 'UnsafeInOutage.*podReplacementPolicy'
  - run on cloud kubectl -n $NAMESPACE rollout status statefulset db --timeout 30s
  - cut edge-2
  - run on cloud kubectl -n $NAMESPACE scale deployment late --replicas 2
  - await on cloud kubectl -n $NAMESPACE get pods -l app=late --no-headers -o custom-columns=:spec.nodeName,:spec.containers[0].image,:metadata.deletionTimestamp | grep edge-2
  - await edge-2 is delegated
  - await on cloud kubectl -n $NAMESPACE get pods -l app=late -o wide | grep -c 'Running.*edge-1' | grep -x 2

  - run on cloud kubectl drain edge-1 --pod-selector app=shrinks --dry-run=server --timeout 5s 2>&1 | grep 'last replica that the cloud can reach'
  - await on cloud kubectl -n $NAMESPACE get pods -l app=shrinks -o yaml | grep pod-deletion-cost
  - run on cloud kubectl -n $NAMESPACE scale deployment shrinks --replicas 1
  - await on cloud kubectl -n $NAMESPACE get pods -l app=shrinks -o wide | grep 'Terminating.*edge-2'
  - run on cloud kubectl -n $NAMESPACE get pods -l app=shrinks -o wide | grep 'Running.*edge-1'

  # A Deployment finishes on the connected node. A StatefulSet waits at its held pod.
  - run on cloud kubectl -n $NAMESPACE set image deployment/rolls statefulset/db main=new
  - run on cloud kubectl -n $NAMESPACE rollout status deployment rolls --timeout 30s
  - await on cloud kubectl -n $NAMESPACE get pods -l app=db -o wide | grep 'Terminating.*edge-2'
  - run on cloud ! kubectl -n $NAMESPACE rollout status statefulset db --timeout 3s
  - heal all
  - run on cloud kubectl -n $NAMESPACE rollout status statefulset db --timeout 90s
  - await on cloud ! kubectl -n $NAMESPACE get pods -o yaml | grep pod-deletion-cost
expect:
  - the endpoints on all are kept
