mod damage;
mod failures;
mod recovery;
mod rig;
