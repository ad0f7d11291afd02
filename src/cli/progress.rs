//! Showing on standard error what a command is doing.

use std::{
    sync::Mutex,
    time::{Duration, Instant},
};

use indicatif::{HumanBytes, ProgressBar, ProgressFinish, ProgressStyle};

use crate::{api::text::printable, image::progress::Report, k8s::controller::lock};

const SPINNER: &str = "{msg}{spinner} {elapsed}";
const BAR: &str = "{msg}        [{bar:30}] {bytes} of {total_bytes}, {bytes_per_sec}";
const COUNTER: &str = "{msg}        {spinner} {bytes}, {bytes_per_sec}";
/// How often a log gets a line about a transfer.
const LOG_INTERVAL: Duration = Duration::from_secs(5);

/// One line for each step, with the time since the start.
///
/// Below the steps, a terminal has a line for each node, and a bar or a spinner. A log gets these as further steps.
pub struct Progress {
    began: Instant,
    footer: ProgressBar,
    shown: Mutex<Shown>,
}

#[derive(Default)]
struct Shown {
    step: String,
    nodes: Vec<String>,
    /// When the current step's transfer began, or was last logged.
    transfer: Option<Instant>,
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_spinner()).progress_chars("=> ")
}

impl Progress {
    pub fn new() -> Self {
        let footer = ProgressBar::new_spinner().with_style(style(SPINNER)).with_finish(ProgressFinish::AndClear);
        footer.enable_steady_tick(Duration::from_millis(150));
        Self { began: Instant::now(), footer, shown: Mutex::default() }
    }

    fn print(&self, text: &str) {
        let (seconds, text) = (self.began.elapsed().as_secs(), text.replace('\n', "\n        "));
        self.footer.suspend(|| eprintln!("[{:2}:{:02}] {text}", seconds / 60, seconds % 60));
    }

    /// Prints `step`, unless it repeats the previous one.
    pub fn step(&self, step: &str) {
        let (step, mut shown) = (printable(step), lock(&self.shown));
        if shown.transfer.take().is_some() {
            self.footer.set_style(style(SPINNER));
        }
        if shown.step != step {
            self.print(&step);
            shown.step = step;
        }
    }

    /// Shows these lines, one for each node, in place of the earlier ones.
    pub fn nodes(&self, lines: &[String]) {
        let (lines, mut shown) = (Vec::from_iter(lines.iter().map(|line| printable(line))), lock(&self.shown));
        if self.footer.is_hidden() {
            lines.iter().filter(|line| !shown.nodes.contains(line)).for_each(|line| self.print(&format!("  {line}")));
        }
        self.footer.set_message(String::from_iter(lines.iter().map(|line| format!("          {line}\n"))));
        shown.nodes = lines;
    }

    /// A function to call with each piece of the current step's transfer.
    pub fn counter(&self, total: Option<u64>) -> impl FnMut(&[u8]) {
        let mut done = 0;
        move |piece| {
            done += piece.len() as u64;
            self.bytes(done, total);
        }
    }
}

impl Report for Progress {
    fn step(&self, description: &str) {
        Self::step(self, description);
    }

    fn bytes(&self, done: u64, total: Option<u64>) {
        let mut shown = lock(&self.shown);
        let logged = shown.transfer.get_or_insert_with(|| {
            self.footer.update(|bar| {
                bar.set_pos(done);
                bar.set_len(total.unwrap_or_default());
            });
            self.footer.reset_eta();
            self.footer.set_style(style(if total.is_some() { BAR } else { COUNTER }));
            Instant::now()
        });
        self.footer.set_position(done);
        // The next step may replace a full bar before a tick has drawn it.
        if Some(done) == total {
            self.footer.force_draw();
        }
        if self.footer.is_hidden() && logged.elapsed() >= LOG_INTERVAL {
            *logged = Instant::now();
            let of_total = total.map(|total| format!(" of {}", HumanBytes(total))).unwrap_or_default();
            self.print(&format!("  {}{of_total}", HumanBytes(done)));
        }
    }
}
