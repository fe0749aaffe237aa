version: 1
summary: Of five nodes three are held and one dies; its pods still move
topology:
  nodes: 5
steps:
  - pick the leader as chief
  - pick 3 followers as held
  - cut held
  - await held are delegated
  - power off others
  - await the workload is whole
expect:
  - the pods on others are rescheduled
  - the pods on chief, held are kept
  - the endpoints on chief, held are kept
