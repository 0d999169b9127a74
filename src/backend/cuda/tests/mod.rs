mod agreement;
mod families;
mod on_cuda;
