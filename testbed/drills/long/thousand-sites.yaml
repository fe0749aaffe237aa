version: 1
summary: The plugin's answers are timed for 1,000 pools, each with a full record of outages
topology:
  nodes: 2
steps:
  - >-
    run on cloud for nth in $(seq 1000); do printf -- '---\n{apiVersion: holdfast.dev/v1alpha1, kind: NodePool, metadata: {name: shop-%s}}\n' $nth; done >/run/pools;
    kubectl create -f /run/pools >/dev/null
  - >-
    run on cloud kubectl proxy --port 8001 >/dev/null 2>&1 & proxy=$!; sleep 2;
    outage='{"began": "2026-01-01T00:00:00Z", "ended": "2026-01-01T01:00:00Z", "state": "Dark", "lostNodes": ["edge-9"], "lostPods": 7}';
    curl --silent --fail -X PATCH -H 'Content-Type: application/merge-patch+json' -d "{\"status\": {\"outages\": [$(yes "$outage" | head -n 10 | paste -sd,)]}}"
    '127.0.0.1:8001/apis/holdfast.dev/v1alpha1/nodepools/shop-[1-1000]/status' >/dev/null; kill $proxy
  - cut edge-2
  - await edge-2 is delegated
  - await on cloud kubectl holdfast sites | grep -c Empty | grep -x 1000
  - run on cloud kubectl holdfast outages | grep -c edge-9 | grep -x 10000
  - >-
    report on cloud for command in sites 'sites -o json' outages 'explain edge-2' 'release edge-2 --yes'; do
    start=$(date +%s%N); kubectl holdfast $command >/dev/null; printf '%s: %s ms; ' "$command" $((($(date +%s%N) - start) / 1000000)); done
expect:
  - the pods on edge-1 are kept
