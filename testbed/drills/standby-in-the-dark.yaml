version: 1
summary: In a dark pool of two a spare outlasts a reboot, takes over, and ignores a flapping node
topology:
  nodes: 2
  real: [edge-1, edge-2]
workload:
  manifests:
    - {apiVersion: v1, kind: ConfigMap, metadata: {name: prices}, data: {bread: "3"}}
    - {apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {pin: "1234"}}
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
            initContainers:
              - name: prepare
                image: holdfast.local/busybox:1
                command: [cp, /prices/bread, /work]
                volumeMounts: [{name: prices, mountPath: /prices}, {name: work, mountPath: /work}]
            containers:
              - name: till
                image: holdfast.local/kubectl:1
                env: [{name: PIN, valueFrom: {secretKeyRef: {name: login, key: pin}}}]
                command:
                  - sh
                  - -ec
                  - test -s /var/run/secrets/kubernetes.io/serviceaccount/token;
                    echo $HOSTNAME $PIN $(cat /work/bread) >/tmp/index.html; exec httpd -f -h /tmp
                volumeMounts: [{name: work, mountPath: /work}]
                readinessProbe: {httpGet: {port: 80}, periodSeconds: 1}
            volumes: [{name: prices, configMap: {name: prices}}, {name: work, emptyDir: {}}]
    - {apiVersion: v1, kind: Service, metadata: {name: till}, spec: {selector: {app: till}, ports: [{port: 80}]}}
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
  - cut all
  - await all are held
  - reboot edge-1
  - await on edge-1 in-container customer tail -n 1 /tmp/calls | grep '1234 3'
  - wait 10s
  - run on edge-1 ! in-container till true

  - power off edge-2
  - await on edge-1 in-container customer tail -n 1 /tmp/calls | grep 'spare.* 1234 3'
  - run on edge-1 in-container till touch /tmp/first-container
  - power on edge-2
  - await on edge-1 in-container customer tail -n 5 /tmp/calls | grep -v spare | grep 1234
  - power off edge-2
  - wait 10s
  - power on edge-2
  - await on edge-1 in-container customer tail -n 5 /tmp/calls | grep -v spare | grep 1234
  - run on edge-1 in-container customer truncate -s 0 /tmp/calls
  - wait 40s
  - run on edge-1 in-container till test -e /tmp/first-container

  # It stops with no failed call, and can start again.
  - await on edge-1 ! in-container till true
  - run on edge-1 in-container customer sh -c 'grep -q spare /tmp/calls && ! grep failed /tmp/calls'
  - power off edge-2
  - await on edge-1 in-container customer tail -n 1 /tmp/calls | grep 'spare.* 1234 3'
  - check the service till answers from edge-1 with no gap over 20s
  - reboot edge-1
  - await on edge-1 in-container customer tail -n 1 /tmp/calls | grep 'spare.* 1234 3'
expect:
  - the pods on edge-1 are never evicted
