#!/bin/bash
# Installs the user's files and sysctls, and runs the user's commands.
setup=/run/nestkube/node-setup
if [ -e $setup/files.list ]; then
  step "writing files"
  while read -r -d '' index && IFS= read -r -d '' path && read -r -d '' mode && read -r -d '' owner; do
    group=root
    [[ $owner != *:* ]] || group=${owner#*:}
    install -D -T --mode "$mode" --owner "${owner%:*}" --group "$group" -- "$setup/files/$index" "$path"
  done <$setup/files.list
  rm -r $setup/files
fi
if [ -e $setup/sysctls ]; then
  step "setting sysctls"
  install -m 644 $setup/sysctls /etc/sysctl.d/99-nestkube-spec.conf
  sysctl --quiet --load /etc/sysctl.d/99-nestkube-spec.conf
fi
number=0
for command in "$setup"/commands/*; do
  [ -e "$command" ] || continue
  step "preKubeadmCommands, number $((number += 1))"
  HOME=/root bash -e "$command"
done
rm -rf $setup
