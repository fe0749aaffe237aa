version: 1
summary: A spare takes over from a dead node, gives way to the replacement, and follows a drain and a rollout
topology:
  nodes: 2
  real: [edge-1, edge-2]
workload:
  manifests:
    - apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: till
        annotations: {holdfast.dev/standby: "1"}
      spec:
        selector: {matchLabels: {app: till}}
        template:
          metadata: {labels: {app: till}}
          spec:
            affinity:
              nodeAffinity:
                preferredDuringSchedulingIgnoredDuringExecution:
                  - {weight: 100, preference: {matchFields: [{key: metadata.name, operator: In, values: [edge-2]}]}}
            terminationGracePeriodSeconds: 1
            containers:
              - name: till
                image: holdfast.local/busybox:1
                env: [{name: PRICES, value: old}]
                command: [sh, -c, "echo $HOSTNAME $PRICES >/tmp/index.html; exec httpd -f -h /tmp"]
                readinessProbe: {httpGet: {port: 80}, periodSeconds: 1}
    - {apiVersion: v1, kind: Service, metadata: {name: till}, spec: {selector: {app: till}, ports: [{port: 80}]}}
    - {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: till}, spec: {selector: {matchLabels: {app: till}}, minAvailable: 100%}}
    - apiVersion: v1
      kind: Pod
      metadata: {name: customer}
      spec:
        nodeName: edge-1
        containers:
          - name: customer
            image: holdfast.local/busybox:1
            command: [sh, -c, "while sleep 0.2; do timeout 2 wget -qO- till >>/tmp/calls || echo failed >>/tmp/calls; done"]
steps:
  - await on cloud kubectl get nodepool site-1 | grep -w 1/1
  - run on edge-1 ! in-container till true
  - run on cloud kubectl -n $NAMESPACE get deployment till | grep '1/1 *1 *1'
  - await on cloud kubectl -n $NAMESPACE get pdb till -o 'jsonpath={.status.expectedPods} {.status.currentHealthy}' | grep -x '1 1'

  - power off edge-2
  - await on edge-1 in-container customer tail -n 1 /tmp/calls | grep spare
  - await on edge-1 in-container customer sh -c 'tail -n 15 /tmp/calls | grep -c spare' | grep -x 15
  - run on edge-1 in-container customer truncate -s 0 /tmp/calls
  - await edge-2 is evicted
  - await on cloud kubectl -n $NAMESPACE get pods -l holdfast.dev/spare 2>&1 | grep 'No resources'
  - power on edge-2
  - await on cloud kubectl get nodepool site-1 | grep -w 1/1
  - run on edge-1 in-container customer sh -c 'grep -v spare /tmp/calls | grep -q till && ! grep failed /tmp/calls'

  - run on cloud kubectl drain edge-2 --ignore-daemonsets --timeout 30s
  - run on cloud kubectl uncordon edge-2
  - await on cloud kubectl get nodepool site-1 | grep -w 1/1
  - run on cloud kubectl -n $NAMESPACE set env deployment till PRICES=new
  - await on cloud kubectl -n $NAMESPACE get pods -l holdfast.dev/spare -o 'jsonpath={..env[0].value}' | grep -x new
  - await on cloud kubectl get nodepool site-1 | grep -w 1/1
  - run on cloud kubectl -n $NAMESPACE annotate deployment till holdfast.dev/standby-
  - await on cloud kubectl -n $NAMESPACE get pods -l holdfast.dev/spare 2>&1 | grep 'No resources'
  - run on cloud kubectl -n $NAMESPACE annotate deployment till holdfast.dev/standby=1
  - await on cloud kubectl get nodepool site-1 | grep -w 1/1
  - check the service till answers from edge-1 with no gap over 20s
  - run on cloud kubectl -n $NAMESPACE delete deployment till
  - await on cloud kubectl -n $NAMESPACE get pods -l app=till 2>&1 | grep 'No resources'
expect:
  - edge-1 stays ready
