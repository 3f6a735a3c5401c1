mod admin;
mod ending;
mod enlisting;
mod epochs;
mod formats;
mod rig;
mod timeouts;
