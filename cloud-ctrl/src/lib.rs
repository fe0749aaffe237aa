//! Holdfast's cloud controller: tells cut-off nodes from dead ones.
