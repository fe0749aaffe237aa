//! Real Kubernetes clusters in network namespaces, and partition drills on them.
