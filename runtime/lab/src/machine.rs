//! What a drill needs of a lab node or a snapshot.

use rimm_error::Result;
use rimm_hcm::async_trait;
use rimm_hcm::snapshot::Cpu;

/// A machine that stands still. Widths are 1 to 8 bytes.
#[async_trait]
pub trait Machine: Send {
    fn cpus(&self) -> u32;
    async fn read(&mut self, physical: u64, width: usize) -> Result<u64>;
    async fn write(&mut self, physical: u64, width: usize, value: u64) -> Result<()>;
    async fn state(&mut self, cpu: u32) -> Result<Cpu>;
    async fn set_register(&mut self, cpu: u32, name: &str, value: u64) -> Result<()>;
    async fn msr(&mut self, cpu: u32, index: u32) -> Result<u64>;
    async fn set_msr(&mut self, cpu: u32, index: u32, value: u64) -> Result<()>;

    /// Makes changed page tables take effect.
    async fn flush(&mut self) -> Result<()> {
        Ok(())
    }

    async fn register(&mut self, cpu: u32, name: &str) -> Result<u64> {
        self.state(cpu).await?.register(name)
    }
}
