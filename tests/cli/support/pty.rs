//! The real binary in a pseudo-terminal, whose screen is emulated.

use std::fs::File;
use std::io::{Read, Write};
use std::num::NonZeroU16;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rustix::fs::{Mode, OFlags};
use rustix::pty::OpenptFlags;
use rustix::termios::{LocalModes, Winsize};

use crate::support::home::{Home, wait_until};

pub const ENTER: &str = "\r";
/// In kitty's form, which cannot merge with the key after it.
pub const ESC: &str = "\x1b[27u";
pub const UP: &str = "\x1b[A";
pub const DOWN: &str = "\x1b[B";
/// Shown while the input box is empty and nothing runs.
pub const READY: &str = "Ask anything";

pub struct Pty {
    master: File,
    /// Keeps the terminal's modes readable after the program has ended.
    slave: File,
    pub child: Child,
    /// The emulator, and all that it was sent.
    shown: Arc<Mutex<(vt100::Parser, Vec<u8>)>>,
}

pub fn size(number: u16) -> NonZeroU16 {
    NonZeroU16::new(number).unwrap()
}

/// The emulator's scrollback and then its screen.
pub fn all_rows(parser: &mut vt100::Parser) -> Vec<String> {
    let screen = parser.screen_mut();
    screen.set_scrollback(usize::MAX);
    let mut rows = Vec::new();
    for back in (1..=screen.scrollback()).rev() {
        screen.set_scrollback(back);
        rows.extend(screen.rows(0, u16::MAX).next());
    }
    screen.set_scrollback(0);
    rows.extend(screen.rows(0, u16::MAX));
    rows
}

impl Pty {
    /// Opens the interface at 80x24, and waits until it takes input.
    pub fn ready(home: &Home, args: &[&str]) -> Self {
        let pty = Self::start(home.command(args), 80, 24);
        pty.wait_for(READY);
        pty
    }

    pub fn start(mut command: Command, columns: u16, rows: u16) -> Self {
        let master = rustix::pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
        rustix::io::fcntl_setfd(&master, rustix::io::FdFlags::CLOEXEC).unwrap();
        rustix::pty::grantpt(&master).unwrap();
        rustix::pty::unlockpt(&master).unwrap();
        let name = rustix::pty::ptsname(&master, Vec::new()).unwrap();
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let slave = File::from(rustix::fs::open(name, flags, Mode::empty()).unwrap());
        rustix::termios::tcsetwinsize(&master, window(columns, rows)).unwrap();
        let end = || slave.try_clone().unwrap();
        command
            .env("TERM", "xterm-256color")
            .stdin(end())
            .stdout(end())
            .stderr(end());
        // SAFETY: both are plain system calls.
        unsafe {
            command.pre_exec(|| {
                rustix::process::setsid()?;
                Ok(rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?)
            });
        }
        let shown = Arc::new(Mutex::new((
            vt100::Parser::new(size(rows), size(columns), 10_000),
            Vec::new(),
        )));
        let master = File::from(master);
        let (mut output, sink) = (master.try_clone().unwrap(), Arc::clone(&shown));
        std::thread::spawn(move || {
            let (mut bytes, mut fed) = ([0; 65536], 0);
            while let Ok(count @ 1..) = output.read(&mut bytes) {
                let (parser, all) = &mut *sink.lock().unwrap();
                all.extend(&bytes[..count]);
                // Like a real terminal, it shows an update only once that is complete.
                let last = |mark: &str| memchr::memmem::rfind(&all[fed..], mark.as_bytes());
                let (begun, ended) = (last("\x1b[?2026h"), last("\x1b[?2026l"));
                let end = begun
                    .filter(|_| begun > ended)
                    .map_or(all.len(), |at| fed + at);
                parser.process(&all[fed..end]);
                fed = end;
            }
        });
        Self {
            child: command.spawn().unwrap(),
            master,
            slave,
            shown,
        }
    }

    pub fn send(&self, bytes: &str) {
        (&self.master).write_all(bytes.as_bytes()).unwrap();
    }

    pub fn paste(&self, text: &str) {
        self.send(&format!("\x1b[200~{text}\x1b[201~"));
    }

    /// Types a line, sees it in the input box, and presses Enter.
    #[track_caller]
    pub fn submit(&self, line: &str) {
        self.send(line);
        self.wait_for(&format!("─\n❯ {line}\n─"));
        self.send(ENTER);
        self.wait_until("the line is sent", |screen| {
            !screen.contains(&format!("─\n❯ {line}\n─"))
        });
    }

    pub fn resize(&self, columns: u16, rows: u16) {
        let mut shown = self.shown.lock().unwrap();
        shown.0.set_size(size(rows), size(columns));
        rustix::termios::tcsetwinsize(&self.master, window(columns, rows)).unwrap();
    }

    pub fn screen(&self) -> String {
        let shown = self.shown.lock().unwrap();
        let rows = shown.0.screen().rows(0, u16::MAX);
        rows.map(|row| row.trim_end().to_owned() + "\n").collect()
    }

    pub fn rows(&self) -> Vec<String> {
        all_rows(&mut self.shown.lock().unwrap().0)
    }

    /// All that the program has written.
    pub fn bytes(&self) -> String {
        self.written(0)
    }

    /// What the program has written from this offset on.
    pub fn written(&self, from: usize) -> String {
        String::from_utf8_lossy(&self.shown.lock().unwrap().1[from..]).into_owned()
    }

    #[track_caller]
    pub fn wait_until(&self, what: &str, holds: impl Fn(&str) -> bool) {
        let limit = Instant::now() + Duration::from_secs(120);
        while !holds(&self.screen()) {
            assert!(
                Instant::now() < limit,
                "never on screen: {what}\n{}",
                self.screen()
            );
            std::thread::sleep(Duration::from_millis(5));
        }
    }

    #[track_caller]
    pub fn wait_for(&self, text: &str) {
        self.wait_until(text, |screen| screen.contains(text));
    }

    /// Waits for the end, and checks that the terminal is as it was.
    #[track_caller]
    pub fn ended(&mut self) -> ExitStatus {
        wait_until("the program ends", || {
            self.child.try_wait().unwrap().is_some()
        });
        wait_until("the modes are put back", || {
            self.bytes().ends_with("\x1b[?25h")
        });
        self.restored()
    }

    /// Checks that the terminal is as it was, and gives how the program ends.
    #[track_caller]
    pub fn restored(&mut self) -> ExitStatus {
        let modes = rustix::termios::tcgetattr(&self.slave)
            .or_else(|_| rustix::termios::tcgetattr(&self.master));
        assert!(
            modes
                .unwrap()
                .local_modes
                .contains(LocalModes::ICANON | LocalModes::ECHO)
        );
        let shown = self.shown.lock().unwrap();
        let screen = shown.0.screen();
        assert!(!screen.alternate_screen() && !screen.bracketed_paste() && !screen.hide_cursor());
        self.child.wait().unwrap()
    }
}

impl Drop for Pty {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn window(ws_col: u16, ws_row: u16) -> Winsize {
    Winsize {
        ws_row,
        ws_col,
        ws_xpixel: 0,
        ws_ypixel: 0,
    }
}
