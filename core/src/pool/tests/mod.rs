mod delegation;
mod hearing;
mod leadership;
mod peers;
mod reprieve;
mod site;
mod traffic;
