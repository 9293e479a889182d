//! A turn, a fork and a resume against llama.cpp, over each wire format that it serves.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};

use super::turn;
use crate::support::home::{Home, wait_until};
use crate::support::output::of_kind;

struct Server(Child, u16);

impl Server {
    fn start() -> Self {
        let [program, model] = ["KIMBHO_TEST_LLAMA_SERVER", "KIMBHO_TEST_CHAT_MODEL"]
            .map(|name| std::env::var(name).expect(name));
        let port = TcpListener::bind("127.0.0.1:0")
            .unwrap()
            .local_addr()
            .unwrap()
            .port();
        let template = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/chat-template.jinja");
        let mut command = Command::new(program);
        command.env_clear().args([
            "-m",
            &model,
            "--jinja",
            "--chat-template-file",
            template,
            "-c",
            "8192",
            "-np",
            "1",
        ]);
        command
            .args(["--host", "127.0.0.1", "--port", &port.to_string()])
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let server = Self(command.spawn().unwrap(), port);
        wait_until("llama-server is ready", || {
            server
                .health()
                .is_ok_and(|reply| reply.starts_with("HTTP/1.1 200"))
        });
        server
    }

    fn health(&self) -> std::io::Result<String> {
        let (mut stream, mut reply) = (TcpStream::connect(("127.0.0.1", self.1))?, String::new());
        stream
            .write_all(b"GET /health HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n")?;
        stream.read_to_string(&mut reply).map(|_| reply)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

#[test]
#[ignore = "needs llama.cpp and a model; .ci/run installs both"]
fn a_real_model_reads_a_file_and_its_session_forks_and_continues() {
    let server = Server::start();
    for api in ["openai-chat", "openai-responses", "anthropic"] {
        let home = Home::default();
        let checkout = home.base.join("checkout");
        home.git(&[
            "-c",
            "safe.directory=*",
            "clone",
            "-q",
            env!("CARGO_MANIFEST_DIR"),
            checkout.to_str().unwrap(),
        ]);
        home.write(checkout.join("dog.txt"), "The dog is called Pepper.\n");
        home.write(checkout.join("horse.txt"), "The horse is called Maple.\n");
        home.configure(&format!(
            "model = \"local/small\"\ntemperature = 0\n[providers.local]\napi = \"{api}\"\nbase_url = \"http://127.0.0.1:{}/v1\"\n\
             [providers.local.models.small]\ncontext = 8192\nmax_output = 64\n",
            server.1
        ));
        let here = ["-w", checkout.to_str().unwrap()];
        let ask = |animal: &str, more: &[&str]| {
            let prompt =
                format!("Read the file {animal}.txt and tell me the name of the {animal}.");
            let flags = [
                "--tools",
                "read",
                "--max-turns",
                "4",
                "--system-prompt",
                "You answer questions about files.",
                &prompt,
            ];
            let session = turn(&home, &[&here, more, &flags].concat());
            (
                home.run(&["session", "export", &session]).success().rows(),
                session,
            )
        };

        let (entries, _) = ask("dog", &[]);
        let replies = of_kind(&entries, "assistant");
        assert_eq!(replies[0]["calls"][0]["tool"], "read", "{api}: {replies:?}");
        assert!(
            replies.last().unwrap()["text"]
                .as_str()
                .unwrap()
                .contains("Pepper"),
            "{api}: {replies:?}"
        );

        let fork = home
            .run(&[&here[..], &["fork", "--last", "--json"]].concat())
            .success()
            .rows()[0]["id"]
            .clone();
        let (entries, continued) = ask("horse", &["--continue"]);
        let replies = of_kind(&entries, "assistant");
        assert_eq!(
            (fork.as_str().unwrap(), of_kind(&entries, "user").len()),
            (continued.as_str(), 2)
        );
        assert!(
            replies.last().unwrap()["text"]
                .as_str()
                .unwrap()
                .contains("Maple"),
            "{api}: {replies:?}"
        );
    }
}
