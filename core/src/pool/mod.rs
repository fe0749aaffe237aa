//! How the hubs of a site elect a leader and vouch for each other.
