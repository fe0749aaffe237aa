version: 1
summary: The label comes off a site Lease and goes on again, also in the dark; it never has two holders
topology:
  nodes: 3
steps:
  - await on cloud kubectl -n $NAMESPACE get lease site-lease | grep edge-
  - run on cloud kubectl -n $NAMESPACE patch lease site-lease -p '{"spec":{"holderIdentity":"thief"}}' 2>&1 | grep 'a site decides'
  - run on cloud kubectl -n $NAMESPACE label lease site-lease holdfast.dev/site-
  - await on cloud kubectl -n $NAMESPACE get lease site-lease -o 'jsonpath=<{.metadata.finalizers}>' | grep -x '<>'
  - wait 3s
  - await the holder is among all
  - run on cloud kubectl -n $NAMESPACE label lease site-lease holdfast.dev/site=site-1
  - await on all curl -s 127.0.0.1:10267/status | grep drill/site-lease
  - wait 3s
  - check the site lease keeps its holder

  # The cloud cannot take it back from a dark site.
  - cut all
  - await all are held
  - run on cloud kubectl -n $NAMESPACE label lease site-lease holdfast.dev/site-
  - wait 12s
  - run on cloud kubectl -n $NAMESPACE patch lease site-lease -p '{"spec":{"holderIdentity":"thief"}}' 2>&1 | grep 'a site decides'
  - check the site lease keeps its holder
  - pick the holder as first
  - power off first
  - await the holder is among others
  - heal others
  - await on cloud kubectl -n $NAMESPACE get lease site-lease -o 'jsonpath=<{.metadata.finalizers}>' | grep -x '<>'
  - wait 3s
  - await the holder is among others
expect:
  - the site lease has one holder
  - the site lease is held with no gap over 15s
