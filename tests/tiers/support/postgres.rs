//! The Postgres of config/recipes, with a client in its pod that keeps inserting rows.

use super::{Ran, eventually, when};

/// Inserts 1, 2, 3 and so on, and appends each number to /tmp/acknowledged once Postgres has committed it.
const WRITER: &str = r#"i=0; while :; do i=$((i + 1)); echo "insert into rows values ($i); select $i;"; sleep 0.2; done |
    psql -U postgres -qtA -v ON_ERROR_STOP=1 >/tmp/acknowledged"#;
/// In seconds. It is long enough for the KVM tier's slowed host.
const TIMEOUT: u64 = 2400;

/// Its function runs a shell script in the pod `postgres-0`.
pub struct Postgres<'a>(pub Box<dyn Fn(&str) -> Ran + 'a>);

impl Postgres<'_> {
    /// Waits until the statement succeeds, and returns its result.
    #[track_caller]
    pub fn sql(&self, statement: &str) -> String {
        // While the image's entry point creates the database, its server has no TCP port.
        let script = format!("psql -h 127.0.0.1 -U postgres -tAc '{statement}'");
        eventually(statement, TIMEOUT, || when(self.0(&script), Ran::succeeded)).stdout.trim().into()
    }

    /// Creates the table `precious`, which holds 42, and the table `rows`, which keeps growing.
    pub fn start_writing(&self) {
        self.sql("create table rows (n int); create table precious as select 42");
        self.0(&format!("({WRITER}) </dev/null >/dev/null 2>&1 &")).ok();
    }

    /// Waits until a row after `earlier` has been acknowledged, and returns the last such row.
    #[track_caller]
    pub fn acknowledged_after(&self, earlier: u64) -> u64 {
        let last = || self.0("tail -n 1 /tmp/acknowledged").stdout.trim().parse().unwrap_or(0);
        eventually("a new row", TIMEOUT, || when(last(), |last| *last > earlier))
    }

    #[track_caller]
    pub fn assert_has_rows_up_to(&self, last: u64) {
        assert_eq!(self.sql(&format!("select count(distinct n) from rows where n <= {last}")), last.to_string());
    }

    /// When the server's process started.
    pub fn started_at(&self) -> String {
        self.sql("select pg_postmaster_start_time()")
    }

    /// `last_row` was acknowledged before `fork` was asked for. Checks that both go on from there, each by itself.
    #[track_caller]
    pub fn assert_is_continued_by(&self, fork: &Self, last_row: u64) {
        assert_eq!(fork.started_at(), self.started_at());
        for each in [fork, self] {
            each.assert_has_rows_up_to(each.acknowledged_after(each.acknowledged_after(last_row)));
        }
        fork.sql("create table only_here ()");
        assert_eq!(self.sql("select count(*) from pg_tables where tablename = $q$only_here$q$"), "0");
    }
}
