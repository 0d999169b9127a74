//! What JavaScript can call. A browser cannot block, so opening, reading and waiting take their `_async` forms.

use longstride::{Backend, Device, DeviceOptions, Tensor, Window};
use wasm_bindgen::prelude::*;

use crate::case::{self, Job};

#[wasm_bindgen]
pub struct Gpu(Device);

#[wasm_bindgen]
impl Gpu {
    pub async fn open(chunk_bytes: Option<u32>, wide: bool) -> Result<Gpu, JsError> {
        let chunk_bytes = chunk_bytes.map(u64::from);
        let options = DeviceOptions { backend: Some(Backend::Wgpu), chunk_bytes, wide, ..Default::default() };
        Ok(Self(Device::open_async(&options).await?))
    }

    /// Grows the bright parts of an RGBA image by `radius` pixels.
    pub async fn dilate(&self, pixels: &[u8], width: u32, height: u32, radius: u32) -> Result<Vec<u8>, JsError> {
        let radius = u64::from(radius);
        let window = Window::new([2 * radius + 1; 2]).stride([1, 1]).padding([radius; 2]);
        let image = Tensor::from_slice(&self.0, &[height.into(), width.into(), 4], pixels)?;
        let dilated = image.permute(&[2, 0, 1])?.max_pool(&window)?;
        Ok(dilated.permute(&[1, 2, 0])?.to_vec_async().await?)
    }

    /// Answers one line as the example `replay` does, with its `--tuning`.
    pub async fn replay(&self, line: &str, tuning: &str) -> Result<String, JsError> {
        self.0.set_tuning(serde_json::from_str(tuning)?);
        let case = serde_json::from_str(line)?;
        let outcome = async {
            let job = Job::upload(&self.0, &case)?;
            job.report(&job.run()?, Tensor::to_bytes_async).await
        };
        Ok(case::answer(&case, outcome.await, self.0.wait_async().await).to_string())
    }
}
