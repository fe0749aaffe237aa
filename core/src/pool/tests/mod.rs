mod delegation;
mod leadership;
mod peers;
mod site;
