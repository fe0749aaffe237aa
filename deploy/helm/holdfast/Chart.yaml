apiVersion: v2
name: holdfast
description: Keeps the pods of cut-off edge nodes, and lets those of dead ones go
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.31.0-0"
keywords: [edge, autonomy, eviction]
