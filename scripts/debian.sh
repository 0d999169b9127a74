# shellcheck shell=bash
# Programs from another Debian release than the machine's, unpacked into folders under $tools. Source tools.sh first.

# Unpacks packages and all they need, unless that has been done. A PACKAGE may be NAME/OTHER_SUITE.
# Usage: debian_setup NAME SUITE PACKAGE...
debian_setup() {
  local root=$tools/debian-$1 suite=$2 sources=() package
  local keyring=/usr/share/keyrings/debian-archive-keyring.gpg
  command -v bwrap >/dev/null && command -v mmdebstrap >/dev/null || apt_install bubblewrap mmdebstrap debian-archive-keyring
  [[ ! -f $root/packages || $(<"$root/packages") != "${*:2}" ]] || return 0
  for package in "/$suite" "${@:3}"; do
    [[ $package != */* ]] || sources+=("deb [signed-by=$keyring] http://deb.debian.org/debian ${package#*/} main")
  done
  rm -rf "$root"
  mkdir -p "$root"
  # Extraction runs no package's scripts, so it needs neither root nor a chroot.
  printf '%s\n' "${sources[@]}" | sort -u |
    mmdebstrap --quiet --variant=extract --mode=chrootless --skip=check/chrootless --include="${*:3}" \
      --aptopt="APT::Default-Release \"$suite\"" --aptopt="$(apt-config dump Acquire)" "$suite" "$root" -
  echo "${*:2}" >"$root/packages"
}

# Runs a command with that folder's /usr in place of the machine's. Usage: in_debian NAME COMMAND...
in_debian() {
  bwrap --dev-bind / / --ro-bind "$tools/debian-$1/usr" /usr --setenv PATH /usr/bin "${@:2}"
}
