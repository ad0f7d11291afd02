#!/bin/bash
# Powers the guest off. Containers' scopes have no default dependencies, so systemd would leave them to its last step,
# after the unmounts. There it waits 90 s for those that ignore SIGTERM, as any process 1 without a handler does.

# Not all file systems: a volume whose server is away would block.
sync --file-system /
# The kubelet would start the containers again.
systemctl stop kubelet
timeout 20 systemctl stop 'cri-containerd-*.scope' || systemctl kill --signal KILL 'cri-containerd-*.scope'
systemctl poweroff
