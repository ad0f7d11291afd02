#!/bin/bash
# Powers the guest off. systemd would give containers that ignore SIGTERM 90 s, as any process 1 without a handler does.
settings=/run/systemd/system/cri-containerd-.scope.d
mkdir -p "$settings"
printf '[Scope]\nTimeoutStopSec=20\n' >"$settings/stop.conf"
# Not all file systems: a volume whose server is away would block.
sync --file-system /
systemctl daemon-reload
systemctl poweroff
