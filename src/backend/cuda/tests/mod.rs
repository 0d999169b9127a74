mod families;
mod on_cuda;
