//! The memory limits of Linux's control groups, which containers, systemd and Slurm set.
//!
//! sysinfo finds the limit of a parent group too, but not what the other processes under it use.

use std::fs::read_to_string;
use std::path::{Path, PathBuf};

use super::Space;

/// What a version of cgroups calls things.
struct Version {
    file_system: &'static str,
    /// Version 2 has one hierarchy for all controllers, and names none.
    controller: Option<&'static str>,
    limit: &'static str,
    /// The lines of `memory.stat` that the kernel cannot reclaim. The page cache counts as free.
    used: [&'static str; 2],
}

const VERSIONS: [Version; 2] = [
    Version {
        file_system: "cgroup",
        controller: Some("memory"),
        limit: "memory.limit_in_bytes",
        used: ["total_rss", "total_shmem"],
    },
    Version { file_system: "cgroup2", controller: None, limit: "memory.max", used: ["anon", "shmem"] },
];

/// The space in each group that has a limit, from that of a process up. `process` is its folder in `/proc`.
pub(super) fn spaces(process: &Path) -> Vec<Space> {
    let [groups, mounts] = ["cgroup", "mountinfo"].map(|file| read_to_string(process.join(file)).unwrap_or_default());
    let mut spaces = Vec::new();
    for version in &VERSIONS {
        let Some(group) = groups.lines().find_map(|line| version.group(line)) else { continue };
        for (top, folder) in mounts.lines().filter_map(|line| version.mount(line)) {
            // A container may see only a part of the hierarchy, from its own group down.
            let below_top = group.strip_prefix(top).unwrap_or(Path::new(""));
            spaces.extend(below_top.ancestors().filter_map(|group| version.space(&folder.join(group))));
        }
    }
    spaces
}

impl Version {
    /// The group in a line such as `4:memory:/a/b` or `0::/a/b`, if that is about memory.
    fn group<'a>(&self, line: &'a str) -> Option<&'a Path> {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        lists(controllers, self.controller.unwrap_or("")).then_some(Path::new(group))
    }

    /// The top group and its folder in a line such as `40 36 0:36 /a /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory`.
    fn mount(&self, line: &str) -> Option<(PathBuf, PathBuf)> {
        let (place, source) = line.split_once(" - ")?;
        let (file_system, options) = (source.split(' ').next()?, source.rsplit(' ').next()?);
        if file_system != self.file_system || self.controller.is_some_and(|controller| !lists(options, controller)) {
            return None;
        }
        let mut paths = place.split(' ').skip(3).map(|path| path.replace(r"\040", " ").replace(r"\134", r"\").into());
        paths.next().zip(paths.next())
    }

    fn space(&self, folder: &Path) -> Option<Space> {
        // Without a limit, version 2 has no file or writes `max`, and version 1 writes a number near 2^63.
        let limit = read_to_string(folder.join(self.limit)).ok()?.trim().parse().ok().filter(|&it| it < 1 << 62)?;
        let statistics = read_to_string(folder.join("memory.stat")).unwrap_or_default();
        let lines = statistics.lines().filter_map(|line| line.split_once(' '));
        let used =
            lines.filter(|(name, _)| self.used.contains(name)).filter_map(|(_, bytes)| bytes.parse::<u64>().ok());
        Some(Space::new((limit, used.sum())))
    }
}

fn lists(list: &str, word: &str) -> bool {
    list.split(',').any(|it| it == word)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The total and free bytes that are found among `files`, in whose texts `@` stands for their folder.
    fn found(files: &[(&str, &str)]) -> Vec<(u64, u64)> {
        let root = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = root.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text.replace('@', root.path().to_str().unwrap())).unwrap();
        }
        spaces(root.path()).iter().map(|space| (space.total, space.free)).collect()
    }

    #[test]
    fn every_group_above_the_process_counts_with_all_that_is_in_it() {
        let files = [
            ("cgroup", "0::/slurm/job/step/task\n"),
            ("mountinfo", "25 1 8:1 / / rw - ext4 /dev/sda1 rw\n30 25 0:26 / @/v2 rw shared:4 - cgroup2 cgroup2 rw\n"),
            ("v2/slurm/memory.max", "max\n"),
            ("v2/slurm/job/memory.max", "1000\n"),
            ("v2/slurm/job/memory.stat", "anon 700\nfile 290\nshmem 50\nanon_thp 512\n"),
            ("v2/slurm/job/step/memory.max", "600\n"),
            ("v2/slurm/job/step/memory.stat", "anon 100\nfile 0\nshmem 0\n"),
            ("v2/slurm/other/memory.max", "1\n"),
        ];
        assert_eq!(found(&files), [(600, 500), (1000, 250)]);
    }

    #[test]
    fn a_container_that_sees_only_its_own_groups_finds_them() {
        let mounts = "39 36 0:35 /a\\134x2db @/cpu rw - cgroup cgroup rw,cpu\n\
                      40 36 0:36 /a\\134x2db @/memory rw - cgroup cgroup rw,memory\n";
        let files = [
            ("cgroup", "5:cpu:/a\\x2db\n4:memory:/a\\x2db/service/worker\n0::/\n"),
            ("mountinfo", mounts),
            ("memory/memory.limit_in_bytes", "1000\n"),
            ("memory/memory.stat", "rss 1\ntotal_cache 600\ntotal_rss 300\ntotal_shmem 20\n"),
            ("memory/service/memory.limit_in_bytes", "400\n"),
            ("memory/service/memory.stat", "total_rss 450\n"),
            ("memory/service/worker/memory.limit_in_bytes", "9223372036854771712\n"),
        ];
        assert_eq!(found(&files), [(400, 0), (1000, 680)]);
    }
}
