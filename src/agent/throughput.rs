//! The admin's limits on the disk and network throughput of clusters, which keep one tenant from starving the others.

use crate::{api::units::Size, vm::throttle::DiskLimits};

/// Above this, the kernel's token bucket would overflow.
const MAX_BANDWIDTH: Size = Size::from_gib(16);

#[derive(Clone, Debug, clap::Args)]
pub struct Throughput {
    /// The bytes per second that each VM may read and write on all its disks, such as 500Mi. 0 means no limit.
    #[arg(long, env = "NESTKUBE_DISK_BANDWIDTH", value_name = "SIZE", default_value = "0", value_parser = bandwidth)]
    pub disk_bandwidth: Size,
    /// The reads and writes per second that each VM may make on all its disks. 0 means no limit.
    #[arg(long, env = "NESTKUBE_DISK_IOPS", value_name = "COUNT", default_value_t = 0)]
    pub disk_iops: u32,
    /// The bytes per second that may pass through each cluster's gateway in each direction. 0 means no limit.
    #[arg(long, env = "NESTKUBE_GATEWAY_BANDWIDTH", value_name = "SIZE", default_value = "0", value_parser = bandwidth)]
    pub gateway_bandwidth: Size,
}

fn bandwidth(text: &str) -> Result<Size, String> {
    let size: Size = text.parse()?;
    if size > MAX_BANDWIDTH { Err(format!("give at most {MAX_BANDWIDTH}, or 0 for no limit")) } else { Ok(size) }
}

impl Throughput {
    pub(super) fn disk_limits(&self) -> DiskLimits {
        DiskLimits { bytes_per_second: self.disk_bandwidth.bytes(), iops: self.disk_iops.into() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bandwidth_beyond_what_the_kernel_can_limit_is_refused() {
        assert_eq!(bandwidth("16Gi"), Ok(MAX_BANDWIDTH));
        assert!(bandwidth("17Gi").unwrap_err().contains("at most 16Gi"));
    }
}
