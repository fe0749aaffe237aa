mod answers;
mod rig;
mod saving;
mod shares;
