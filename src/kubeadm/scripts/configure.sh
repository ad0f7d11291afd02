#!/bin/bash
# Gives containerd the staged settings, in place of those that it has. One that is not staged is taken away.
staged=/run/nestkube/settings
if [ -d $staged ] || [ -e /etc/containerd/config.base ]; then
  step "registries and proxy"
  trap 'rm -rf $staged' EXIT
  hosts=/etc/containerd/certs.d
  mkdir -p $staged/mirrors $staged/local /etc/systemd/system/containerd.service.d
  touch $staged/{logins.toml,authorities.pem,proxy.env}
  [ -s /etc/containerd/config.base ] || cp /etc/containerd/config.toml /etc/containerd/config.base

  # Pods may still use an earlier name of the cluster's own registry, as they do in a fork, so those stay.
  find $hosts -name .mirror -printf '%h\0' | xargs -0 rm -rf
  for file in "$staged"/mirrors/* "$staged"/local/*; do
    [ -e "$file" ] || continue
    install -D -m 644 "$file" "$hosts/${file##*/}/hosts.toml"
    [[ $file == */local/* ]] || : >"$hosts/${file##*/}/.mirror"
  done

  # containerd reads these only when it starts, which stops no container.
  wanted=$(cat $staged/{logins.toml,authorities.pem,proxy.env} | sha256sum)
  if [ "$wanted" != "$(cat /etc/containerd/settings.sum 2>/dev/null || sha256sum </dev/null)" ]; then
    echo changing >/etc/containerd/settings.sum
    cat /etc/containerd/config.base $staged/logins.toml | install -m 600 /dev/stdin /etc/containerd/config.toml
    install -m 644 $staged/authorities.pem /etc/ssl/certs/nestkube.pem
    install -m 600 $staged/proxy.env /etc/containerd/proxy.env
    printf '[Service]\nEnvironmentFile=/etc/containerd/proxy.env\n' >/etc/systemd/system/containerd.service.d/proxy.conf
    systemctl daemon-reload
    systemctl restart containerd
    echo "$wanted" >/etc/containerd/settings.sum
  fi

  if [ -e /etc/nestkube/volumes.pem ] && [ -n "$(ls $staged/local)" ]; then
    step "starting the registry"
    systemctl enable --no-reload docker-registry
    systemctl start docker-registry
    SECONDS=0
    until curl --silent --fail --output /dev/null http://127.0.0.1:10241/v2/; do
      ((SECONDS < 120)) || { journalctl -u docker-registry -n 8 -o cat && exit 1; }
      sleep 1
    done
  elif [ -e /etc/nestkube/volumes.pem ]; then
    systemctl disable --no-reload --now docker-registry
  fi
  rm -rf $staged
fi
