mod requests;
mod seed;
mod streams;
