mod answers;
mod rig;
mod saving;
mod shares;
mod starts;
