mod delegation;
mod leadership;
mod peers;
mod reprieve;
mod site;
