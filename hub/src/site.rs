//! What the hub does as a member of its site: certificates and the pool.
