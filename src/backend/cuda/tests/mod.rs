mod agreement;
mod families;
mod faults;
mod on_cuda;
