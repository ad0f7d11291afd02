//! Handing the shared volumes, the loaded images and the registry from one control-plane node to the next.

use std::sync::Arc;

use super::{Planner, chores::Chore, machines::is_leaving};
use crate::{
    api::{
        conditions::Reason,
        node_vm::{NodeVM, TaskKind},
        upkeep::{StorageServer, StorageState},
    },
    k8s::cache,
    operator::{events::Event, hosts::Presence, problem::Problem},
};

fn chore(kind: TaskKind, server: &NodeVM, event: Event) -> Chore {
    let (subject, peer) = (cache::uid(server).into(), Some(server.spec.slot));
    Chore { kind, subject, peer, event, reason: Reason::MovingStorage }
}

/// `lost` has the claims of the volumes without data, once those are known.
fn lost_volumes_problem(lost: Option<&[String]>) -> Option<Problem> {
    match lost {
        None => Some(Problem::wait(Reason::MovingStorage, "looking for volumes that have lost their data")),
        Some([]) => None,
        Some(claims) => Some(Problem::stall(
            Reason::VolumesLost,
            format!(
                "these volumes lost their data with their server, and do not mount until you delete and recreate them: {}",
                claims.join(", ")
            ),
        )),
    }
}

impl<'a> Planner<'a> {
    pub(super) fn storage(&self) -> StorageServer {
        self.status.storage_server.unwrap_or_default()
    }

    /// Whether the volumes' server goes without its data being copied. While its disk may come back, that is the user's choice.
    pub(super) fn gives_up_volumes(&self, server: &NodeVM) -> bool {
        let is_gone =
            server.reason() == Some(Reason::DiskLost) || self.observed.presence(&server.spec.host) == Presence::Removed;
        self.is_dead(server) && (is_gone || self.repair_settings(server).may_replace())
    }

    /// One that is to stay, so that the data moves only once.
    fn successor(&self) -> Option<&'a Arc<NodeVM>> {
        let is_fetching = |vm: &NodeVM| vm.spec.task.as_ref().is_some_and(|task| task.kind == TaskKind::FetchStorage);
        let candidates = self.control_planes().filter(|vm| !is_leaving(vm) && self.is_available(vm));
        candidates.min_by_key(|vm| (self.outdated(vm, &vm.spec.machine).is_some(), !is_fetching(vm)))
    }

    fn hand_over(&mut self, server: Option<&Arc<NodeVM>>) {
        let Some(successor) = self.successor() else {
            let message = "the volumes are waiting for a control-plane node to move to";
            return self.upkeep.push(Problem::wait(Reason::MovingStorage, message));
        };
        let (slot, to) = (successor.spec.slot, &successor.spec.node_name);
        let Some(server) = server else {
            self.status.storage_server = Some(StorageServer { slot, state: StorageState::Lost });
            self.status.has_lost_volumes = true;
            return;
        };
        if self.is_dead(server) {
            let message = format!(
                "the volumes, loaded images and registry are only on {}, on {}, and are copied once it runs again. \
                 To go on without them, set controlPlane.repairAction to Replace",
                server.spec.node_name, server.spec.host
            );
            return self.upkeep.push(Problem::wait(Reason::VolumesUnavailable, message));
        }
        let event = |doing: &str| {
            Event::normal("MovingStorage", format!("{doing} the volumes of {} for {to}", server.spec.node_name))
        };
        if self.see_to(server, chore(TaskKind::ExportStorage, server, event("freezing")))
            && self.see_to(successor, chore(TaskKind::FetchStorage, server, event("copying")))
        {
            self.status.storage_server = Some(StorageServer { slot, state: StorageState::Moved });
        }
    }

    fn serve(&mut self, server: &Arc<NodeVM>) {
        let (name, StorageServer { slot, state }) = (&server.spec.node_name, self.storage());
        let event = match state {
            StorageState::Lost => Event::warning(
                "VolumesLost",
                format!("the volumes, loaded images and registry were lost with their server; {name} serves new ones"),
            ),
            _ => Event::normal("MovingStorage", format!("serving the volumes from {name}")),
        };
        // The server before it has the address until its VM is gone.
        if self.control_planes().any(|vm| is_leaving(vm) && !self.is_member(vm)) || self.registry_config.is_none() {
            self.upkeep.push(Problem::wait(Reason::MovingStorage, event.note));
        } else if self.see_to(server, chore(TaskKind::ServeStorage, server, event)) {
            self.status.storage_server = Some(StorageServer { slot, state: StorageState::Serving });
        }
    }

    pub(super) fn keep_storage(&mut self) {
        if self.status.initialized_at.is_none() {
            return;
        }
        match self.control_planes().find(|vm| vm.spec.slot == self.storage().slot) {
            None => self.hand_over(None),
            Some(server) if cache::is_deleting(&**server) => {}
            Some(server) if is_leaving(server) && !self.is_member(server) => self.hand_over(Some(server)),
            Some(_) => {}
        }
        let server = self.control_planes().find(|vm| vm.spec.slot == self.storage().slot && !is_leaving(vm));
        if let Some(server) = server.filter(|_| self.storage().state != StorageState::Serving) {
            self.serve(server);
        }
        if self.is_looking_for_lost_volumes() {
            let lost = self.observed.nested.lost_volumes.as_deref();
            self.status.has_lost_volumes = lost != Some(&[]);
            self.upkeep.extend(lost_volumes_problem(lost));
        }
    }

    /// It is the new server that labels the volumes whose data it does not have.
    pub(super) fn is_looking_for_lost_volumes(&self) -> bool {
        self.status.has_lost_volumes && self.storage().state == StorageState::Serving
    }
}
