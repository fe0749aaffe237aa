//! What the cloud makes of a silent node.
