//! `holdfast-ctrl` and the manifests against a real control plane.
//!
//! The nodes here have no hubs, so that the controller's part is all that keeps a pod.

mod caller;
mod certificates;
mod cloud_faults;
mod format_1;
mod guard;
mod holds;
mod outages;
mod pools;
mod privileges;
mod site_privileges;
mod stage;
mod starting;
