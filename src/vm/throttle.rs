//! Limits on a VM's disk throughput, by QEMU's I/O throttling.
//!
//! They are set over QMP and not on the command line. So they reach a VM that already runs, and they are no part of the
//! machine, whose saved memory restores under any limits.

use serde_json::json;

use super::{Result, qmp::Qmp};

/// All disks of a VM are in this throttle group, so that a tenant gains nothing by adding disks.
const GROUP: &str = "disks";

/// For reads and writes together. Zero means no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct DiskLimits {
    pub bytes_per_second: u64,
    pub iops: u64,
}

impl DiskLimits {
    /// Replaces whatever limits the VM's disks had.
    pub async fn apply(self, qmp: &mut Qmp) -> Result<()> {
        let disks = qmp.call("query-block", json!({})).await?;
        for disk in disks.as_array().into_iter().flatten() {
            let current = &disk["inserted"];
            if current["bps"] == self.bytes_per_second && current["iops"] == self.iops {
                continue;
            }
            let arguments = json!({
                "id": disk["qdev"], "group": GROUP,
                "bps": self.bytes_per_second, "bps_rd": 0, "bps_wr": 0,
                "iops": self.iops, "iops_rd": 0, "iops_wr": 0,
            });
            qmp.call("block_set_io_throttle", arguments).await?;
        }
        Ok(())
    }
}
