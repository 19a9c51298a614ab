#!/bin/bash
# Boots ROOT with systemd as PID 1 of fresh namespaces, and returns once it has powered off.
# usage: boot-node.sh ROOT CGROUP_DIR...   (run inside the node's network namespace)
set -euo pipefail

if [[ $$ != 1 ]]; then
  exec unshare --pid --fork --kill-child --mount --propagation private --uts --ipc bash "$0" "$@"
fi

# Only PID 1 joins the node's cgroups. On v2, a parent left waiting in them would keep systemd from using any controller.
if (($# > 1)); then
  for group in "${@:2}"; do echo $$ >"$group/cgroup.procs"; done
  exec unshare --cgroup bash "$0" "$1"
fi

root=$1

mount_kernel_files() {
  mount -t proc proc "$root/proc"
  echo 1 >"$root/proc/sys/net/ipv4/ip_forward"
  # Only net/ belongs to this node. Every other kernel setting is the host's, so it must not be writable.
  mount --bind "$root/proc/sys" "$root/proc/sys"
  mount --bind "$root/proc/sys/net" "$root/proc/sys/net"
  mount -o remount,bind,ro "$root/proc/sys"
  if [[ -e $root/proc/sysrq-trigger ]]; then mount --bind /dev/null "$root/proc/sysrq-trigger"; fi
  mount -t sysfs -o ro sysfs "$root/sys"
}

mount_cgroups() {
  local top=$root/sys/fs/cgroup controllers alias
  if [[ -e /sys/fs/cgroup/cgroup.controllers || -e $root/etc/lab-cgroup-v2 ]]; then
    mount -t cgroup2 cgroup2 "$top"
    return
  fi
  mount -t tmpfs -o mode=755 tmpfs "$top"
  while IFS=: read -r _ controllers _; do
    local folder=${controllers#name=}
    folder=${folder:-unified}
    [[ -d /sys/fs/cgroup/$folder ]] || continue
    mkdir "$top/$folder"
    case $controllers in
      "") mount -t cgroup2 cgroup2 "$top/$folder" ;;
      name=*) mount -t cgroup -o "none,$controllers" cgroup "$top/$folder" ;;
      *) mount -t cgroup -o "$controllers" cgroup "$top/$folder" ;;
    esac
    if [[ $folder == *,* ]]; then
      for alias in ${folder//,/ }; do ln -s "$folder" "$top/$alias"; done
    fi
  done <"$root/proc/self/cgroup"
}

mount_devices() {
  local name
  mount -t tmpfs -o mode=755 tmpfs "$root/dev"
  cp -a /dev/{null,zero,full,random,urandom,tty} "$root/dev"
  # The host's log and console stay out of reach; systemd and the kubelet are content with null devices.
  for name in kmsg console; do cp -a /dev/null "$root/dev/$name"; done
  # The lab's disks are loop devices, and the kubelet makes one more for each raw block volume.
  mknod "$root/dev/loop-control" c 10 237
  if [[ ! -d $root-loops ]]; then
    mkdir "$root-loops"
    for name in {0..63}; do mknod "$root-loops/loop$name" b 7 "$name"; done
  fi
  cp -a "$root-loops"/* "$root/dev"
  mkdir "$root/dev/pts" "$root/dev/shm"
  mount -t devpts -o newinstance,ptmxmode=666 devpts "$root/dev/pts"
  ln -s pts/ptmx "$root/dev/ptmx"
}

# Lays a plain file over a kernel setting, so that the node reads VALUE while the host keeps its own.
pretend_setting() {
  local file=$root/run/lab-settings/${1//\//-}
  echo "$2" >"$file"
  mount --bind "$file" "$root/proc/sys/$1"
}

mount --rbind "$root" "$root"
mount_kernel_files
mount_cgroups
mount_devices
mount -t tmpfs -o mode=755 tmpfs "$root/run"
mkdir "$root/run/lab-settings"
# What a soft reboot keeps of the last boot, if the lab has left it here.
kept=$root/opt/soft-reboot
if [[ -d $kept ]]; then
  pretend_setting kernel/random/boot_id "$(<"$kept/boot_id")"
  cp -a "$kept/run/." "$root/run"
  rm -r "$kept"
else
  pretend_setting kernel/random/boot_id "$(</proc/sys/kernel/random/uuid)"
fi
# The kubelet exits unless these hold the values that it would otherwise write.
pretend_setting kernel/panic 10
pretend_setting kernel/panic_on_oops 1
pretend_setting kernel/keys/root_maxkeys 1000000
pretend_setting kernel/keys/root_maxbytes 25000000
pretend_setting vm/overcommit_memory 1
pretend_setting vm/panic_on_oom 0

mkdir -p "$root/.host"
cd "$root"
pivot_root . .host
hash -r
umount --lazy /.host
mount --make-rshared /
exec env -i container=lab /lib/systemd/systemd
