//! What a monitor has done about its VM's impairments.

use std::collections::BTreeMap;

use crate::{
    api::impairment::{Impairment, ImpairmentReport},
    vm::{self, impair::Means},
};

#[derive(Clone, Default, PartialEq)]
pub struct Applied {
    /// For each means, what it has last applied in full.
    done: BTreeMap<Means, Vec<Impairment>>,
    errors: BTreeMap<Means, String>,
}

fn share_of(means: Means, wanted: &[Impairment]) -> Vec<Impairment> {
    wanted.iter().filter(|impairment| Means::of(impairment) == means).cloned().collect()
}

impl Applied {
    /// Whether `means` has nothing left to do. A new monitor knows nothing of the VM, and so always has.
    pub fn is_done(&self, means: Means, wanted: &[Impairment]) -> bool {
        self.done.get(&means) == Some(&share_of(means, wanted)) && !self.errors.contains_key(&means)
    }

    pub fn record(&mut self, means: Means, wanted: &[Impairment], outcome: &vm::Result<()>) {
        match outcome {
            Ok(()) => _ = (self.done.insert(means, share_of(means, wanted)), self.errors.remove(&means)),
            Err(error) => _ = self.errors.insert(means, error.to_string()),
        }
    }

    /// `None` until each means has been tried.
    pub fn report(&self) -> Option<ImpairmentReport> {
        let is_known = |means: &Means| self.done.contains_key(means) || self.errors.contains_key(means);
        Means::ALL.iter().all(is_known).then(|| ImpairmentReport {
            active: self.done.values().flatten().map(|impairment| impairment.id.clone()).collect(),
            error: self.errors.values().next().cloned(),
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn an_impairment_is_active_from_its_success_until_its_removal_has_succeeded() {
        let wanted: Vec<Impairment> = from_value(json!([{"id": "a", "action": "FullDisk"}])).unwrap();
        let mut applied = Applied::default();
        for means in Means::ALL {
            assert_eq!(applied.report(), None);
            applied.record(means, &wanted, &Ok(()));
        }
        assert!(applied.is_done(Means::Qemu, &[]) && !applied.is_done(Means::Script, &[]));

        applied.record(Means::Script, &[], &Err(vm::Error::NotAName("-".into())));
        let report = applied.report().unwrap();
        assert!(report.active == ["a"] && report.error.is_some() && !applied.is_done(Means::Script, &wanted));
        applied.record(Means::Script, &[], &Ok(()));
        assert!(applied.report().unwrap().is_empty());
    }
}
