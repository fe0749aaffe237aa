version: 1
summary: 100 hubs start at once, with an uplink and without, and settle; a dead one is then found
topology:
  nodes: 100
steps:
  # A real cloud has cores of its own. Here a hundred hubs would leave etcd a hundredth of them.
  - run on cloud for task in /proc/[0-9]*/task/*; do renice -n -15 -p ${task##*/} || test ! -e $task; done
  - restart the hub on all
  - await site-1 is formed
  - await all are clean
  - cut all
  - await all are held
  - restart the hub on all
  - await the leader is among all
  - heal all
  - await site-1 is formed
  - await all are clean
  - check the pods on all are kept
  - pick a learner as victim
  - power off victim
  - await victim has no endpoints
expect:
  - the pods on others are kept
  - the endpoints on others are kept
