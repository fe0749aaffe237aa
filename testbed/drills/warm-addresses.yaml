version: 1
summary: Under the bridge plugin a real node waits for addresses, follows new targets, runs out and recovers
topology:
  nodes: 1
  newcomers:
    kubeletConfig:
      registerWithTaints:
        - {key: holdfast.dev/ip-not-ready, effect: NoSchedule}
    cniConfig:
      ipam: {type: holdfast-ipam, subnet: null}
workload:
  manifests:
    - apiVersion: apps/v1
      kind: Deployment
      metadata: {name: tenant}
      spec:
        replicas: 1
        selector: {matchLabels: {app: tenant}}
        template:
          metadata: {labels: {app: tenant}}
          spec:
            nodeSelector: {kubernetes.io/hostname: edge-2}
            terminationGracePeriodSeconds: 0
            containers: [{name: tenant, image: "holdfast.local/busybox:1"}]
steps:
  # Start-up: edge-1 gets the range's only address, so edge-2 stays tainted.
  - configure site-1 with ipam={"ranges":["10.200.0.0/24"],"exclude":["10.200.0.3-10.200.0.254"],"coolDown":"1s"}
  - await on cloud kubectl wait node edge-1 --for condition=WarmIPReady --timeout 0
  - add edge-2 to site-1
  - await on cloud kubectl describe node edge-2 | grep 'WarmIPReady.*AddressesExhausted'
  - run on cloud kubectl -n $NAMESPACE get pods -l app=tenant -o wide | grep 'Pending.*<none> *<none> *<none> *<none>'
  - configure site-1 with ipam.exclude=null
  - await on edge-2 in-container tenant ip address | grep 'inet 10.200.0.*/24'
  - await on cloud kubectl get nodeaddresses edge-2 | grep -E 'site-1 +1 +3 +0 +0 '

  # New targets apply live: used, warm, cooling, requested.
  - configure site-1 with ipam.minimumIPTarget=8
  - await on cloud kubectl get nodeaddresses edge-2 | grep -E 'site-1 +1 +7 +0 +0 '
  - configure site-1 with ipam={"warmIPTarget":1,"minimumIPTarget":0}
  - await on cloud kubectl get nodeaddresses edge-2 | grep -E 'site-1 +1 +1 +0 +0 '

  # Exhaustion: of three addresses edge-1 keeps a spare, and a third pod is not scheduled.
  - configure site-1 with ipam.exclude=["10.200.0.5-10.200.0.254"]
  - await on cloud kubectl get nodeaddresses edge-2 -o jsonpath={.spec.granted} | grep -Fx '["10.200.0.3","10.200.0.4"]'
  - run on cloud kubectl -n $NAMESPACE scale deployment tenant --replicas 2
  - await on cloud kubectl get nodeaddresses edge-2 | grep -E 'site-1 +2 +0 +0 +1 '
  - await on cloud kubectl describe node edge-2 | grep 'holdfast.dev/ip-not-ready=exhausted:NoSchedule'
  - run on cloud kubectl -n $NAMESPACE scale deployment tenant --replicas 3
  - await on cloud kubectl -n $NAMESPACE get pods -l app=tenant -o yaml | grep 'reason. Unschedulable'

  # Recovery: a pod ends, its address cools, and the node takes a pod again.
  - run on cloud kubectl -n $NAMESPACE delete $(kubectl -n $NAMESPACE get pods -l app=tenant --field-selector spec.nodeName=edge-2 -o name | head -1)
  - await on cloud kubectl -n $NAMESPACE get pods -l app=tenant | grep -c Running | grep -x '[23]'
  - configure site-1 with ipam.exclude=null
  - await on cloud kubectl -n $NAMESPACE get pods -l app=tenant | grep -c Running | grep -x 3
  - run on cloud kubectl -n $NAMESPACE get pods -l app=tenant -o wide | grep -o '10.200.0.[0-9]*' | sort -u | wc -l | grep -x 3
expect:
  - all stay ready
  - the pods on edge-1 are kept
