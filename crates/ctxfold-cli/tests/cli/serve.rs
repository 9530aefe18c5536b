//! `ctxfold serve`. The proxy's own behaviour is tested in its crate.

use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::sync::{Mutex, mpsc};

use ctxfold_testkit::{Answer, Api, Provider};
use rustix::process::Signal;

use crate::serving::*;
use crate::support::*;
use crate::workplace::Workplace;

/// The server, and its URL for Chat Completions.
pub(crate) fn serve(place: &Workplace, flags: &[&str]) -> (Running, String) {
    let mut command = process(&["serve", "--listen", "127.0.0.1:0", "--window", "3k"]);
    command.args(["--upstream", &place.provider.url()]).args(flags);
    let mut server = Running::start(command.env("CTXFOLD_STORE", place.store()));
    let url = server.word_after("listening on") + Api::Chat.path();
    (server, url)
}

fn stop(server: Running) -> String {
    server.signal(Signal::TERM);
    let (code, log) = server.end();
    assert_eq!(code, Some(0), "{log}");
    log
}

/// A provider that tells when a call has come, and answers once the sender is dropped.
fn holding() -> (Workplace, mpsc::Receiver<()>, mpsc::Sender<()>) {
    let ((arrive, arrived), (release, released)) = (mpsc::channel(), mpsc::channel());
    let released = Mutex::new(released);
    let provider = Provider::builder().respond(move |_| {
        arrive.send(()).unwrap();
        let _ = released.lock().unwrap().recv();
        Answer::text("at last")
    });
    (Workplace::with(provider.start()), arrived, release)
}

#[test]
fn each_fold_is_one_log_line_and_outlasts_a_kill() {
    let place = Workplace::new();
    let (server, url) = serve(&place, &["--no-summary"]);
    let reply = post(&url, Api::Chat, &script());
    post(&url, Api::Chat, &script());
    server.signal(Signal::KILL);
    let (_, log) = server.end();
    let [_, line] = log.lines().collect::<Vec<_>>()[..] else { panic!("{log}") };
    for field in [" fold ", handle_in(&reply), "tokens_before=", "tokens_after=", "window=3000"] {
        assert!(line.contains(field), "{line}");
    }

    let (server, url) = serve(&place, &["--no-summary"]);
    post(&url, Api::Chat, &script());
    assert!(!stop(server).contains(" fold "));
    let sent = place.provider.requests();
    assert!(sent.len() == 3 && sent[2].raw == sent[0].raw);
    assert_eq!(
        place.run(&["recall", handle_in(&reply), "--message", "1"]).success().out(),
        OPENING
    );
}

#[test]
fn a_key_that_the_upstream_echoes_reaches_neither_the_log_nor_the_store() {
    [Api::Chat, Api::Gemini].into_iter().for_each(assert_key_stays_out);
}

fn assert_key_stays_out(api: Api) {
    let provider = Provider::builder().respond(|request| match request.is_streamed() {
        true => Answer::error(403, format!("{KEY} may not write summaries")),
        false => Answer::text("ok"),
    });
    let place = Workplace::with(provider.start());
    let (mut server, url) = serve(&place, &[]);
    let url = url.replace(Api::Chat.path(), api.path());
    script().prefixes().for_each(|step| drop(post(&format!("{url}?key={KEY}"), api, &step)));
    server.word_after("may not write summaries");
    assert!(!stop(server).contains(KEY));

    assert_eq!(place.listed().len(), 1);
    for file in std::fs::read_dir(place.store().parent().unwrap()).unwrap() {
        let bytes = std::fs::read(file.unwrap().path()).unwrap();
        assert!(!String::from_utf8_lossy(&bytes).contains(KEY));
    }
}

#[test]
fn sigterm_lets_the_replies_under_way_end() {
    let (place, arrived, release) = holding();
    let (mut server, url) = serve(&place, &[]);
    let _idle = TcpStream::connect(url.split('/').nth(2).unwrap()).unwrap();
    let call = begin("POST", &url, &script().prefix(1).body(Api::Chat).to_string());
    arrived.recv().unwrap();
    server.signal(Signal::TERM);
    server.word_after("finishing the replies");
    drop(release);
    assert!(finish(call).contains("at last"));
    assert_eq!(server.end().0, Some(0));
}

#[test]
fn a_second_signal_ends_them() {
    let (place, arrived, _release) = holding();
    let (mut server, url) = serve(&place, &[]);
    let _call = begin("POST", &url, &script().prefix(1).body(Api::Chat).to_string());
    arrived.recv().unwrap();
    server.signal(Signal::INT);
    server.word_after("finishing the replies");
    server.signal(Signal::INT);
    let (code, log) = server.end();
    assert!(code == Some(1) && log.contains("before every reply had ended"), "{log}");
}

#[test]
fn sigterm_does_not_wait_for_a_request_that_is_only_half_sent() {
    let place = Workplace::new();
    let (server, url) = serve(&place, &[]);
    let _clients = ["POST /v1/mess", "POST /v1/messages HTTP/1.1\r\ncontent-length: 9\r\n\r\n{"]
        .map(|half| {
            let mut client = TcpStream::connect(url.split('/').nth(2).unwrap()).unwrap();
            client.write_all(half.as_bytes()).map(|()| client).unwrap()
        });
    post(&url, Api::Chat, &script());
    stop(server);
}

#[test]
fn a_store_that_is_deleted_is_made_anew() {
    let place = Workplace::new();
    let (mut server, url) = serve(&place, &["--no-summary"]);
    post(&url, Api::Chat, &script());
    std::fs::remove_dir_all(place.store().parent().unwrap()).unwrap();
    post(&url, Api::Chat, &script());
    server.word_after("the store is open");
    let reply = post(&url, Api::Chat, &script());
    place.run(&["recall", handle_in(&reply), "--message", "1"]).success().stdout(OPENING);
}

#[cfg(target_os = "linux")]
#[test]
fn a_data_folder_that_others_could_read_is_tightened() {
    use std::os::unix::fs::PermissionsExt;
    let place = Workplace::new();
    let folder = place.folder.path().join("ctxfold");
    let paths = [folder.clone(), folder.join("store.db"), folder.join("run.log")];
    std::fs::create_dir(&folder).unwrap();
    paths[1..].iter().for_each(|file| std::fs::write(file, "").unwrap());
    for (path, mode) in paths.iter().zip([0o755, 0o644, 0o644]) {
        std::fs::set_permissions(path, PermissionsExt::from_mode(mode)).unwrap();
    }
    let mut command = process(&["serve", "--listen", "0", "--upstream", &place.provider.url()]);
    Running::start(command.env("XDG_DATA_HOME", place.folder.path())).word_after("listening on");
    let modes = paths.map(|path| path.metadata().unwrap().permissions().mode() & 0o777);
    assert_eq!(modes, [0o700, 0o600, 0o600]);
}

#[test]
fn a_store_that_cannot_be_opened_is_loud_but_stops_nothing() {
    let place = Workplace::new();
    std::fs::create_dir_all(place.store()).unwrap();
    let (server, url) = serve(&place, &["--no-summary"]);
    assert!(post(&url, Api::Chat, &script()).contains("x-ctxfold-handle"));
    let health = finish(begin("GET", &url.replace(Api::Chat.path(), "/healthz"), ""));
    assert!(health.contains(r#""store":"failing""#));
    assert!(stop(server).contains("THE STORE CANNOT BE OPENED"));
}

#[test]
fn bad_flags_are_named() {
    let place = Workplace::new();
    let (url, taken) = (place.provider.url(), TcpListener::bind("127.0.0.1:0").unwrap());
    let taken = taken.local_addr().unwrap().to_string();
    let free = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let config = place.folder.path().join("config.toml");
    std::fs::write(&config, "[loop_control]\nreserved_context_size = 50000").unwrap();
    for (flags, code, text) in [
        (&[][..], 2, "--upstream"),
        (&["--upstream", "localhost:8080"], 2, "must be a URL"),
        (&["--upstream", &url, "--window", "lots"], 2, "number of tokens"),
        (&["--upstream", &url, "--base-url", &url], 2, "needs --model"),
        (&["--upstream", &url, "--allow-origin", "*"], 2, "must look like"),
        (&["--upstream", &url, "--allow-host", "*.internal"], 2, "one name"),
        (&["--upstream", &url, "--retention", "0d"], 2, "forever"),
        (&["--upstream", &url, "--window", "8k", "--config", config.to_str().unwrap()], 2, "50000"),
        (&["--upstream", &url, "--listen", "127.0.0.1"], 2, "cannot serve on 127.0.0.1"),
        (&["--upstream", &url, "--listen", &taken], 1, "in use"),
        (
            &["--upstream", &format!("http://localhost:{free}/v1"), "--listen", &free.to_string()],
            2,
            "this proxy",
        ),
    ] {
        let mut command = ctxfold(&["serve"]);
        command.args(flags).env("CTXFOLD_STORE", place.store());
        command.timeout(std::time::Duration::from_secs(60)).assert().code(code).says(text);
    }
}

#[test]
fn a_switch_that_is_neither_true_nor_false_is_refused() {
    for name in ["CTXFOLD_SHARED", "CTXFOLD_NO_MESSAGES", "CTXFOLD_NO_SUMMARY"] {
        for value in ["flase", "\"false\"", "none"] {
            let mut command = ctxfold(&["serve", "--upstream", "http://127.0.0.1:0"]);
            command.env(name, value).assert().code(2).says("true or false");
        }
    }
}

#[test]
fn the_first_log_line_names_the_store_and_the_mode() {
    let place = Workplace::new();
    let mut command = process(&["serve", "--listen", "0", "--upstream", &place.provider.url()]);
    command.args(["--retention", "1h"]).env("CTXFOLD_STORE", place.store());
    let mut server = Running::start(command.env("CTXFOLD_SHARED", "False \n"));
    server.word_after("listening on");
    let log = stop(server);
    for field in ["store.db", "shared=false", "keep_messages=true", "retention_seconds=3600"] {
        assert!(log.contains(field), "{log}");
    }
}

#[test]
fn a_learnt_window_is_shown_and_reset() {
    let place = Workplace::with(Provider::builder().window(1800).start());
    let (_server, url) = serve(&place, &["--no-summary"]);
    post(&url, Api::Chat, &script().prefix(4));
    let shown = || place.run(&["windows", "--json"]).success().json();
    let mut tries = (0..600).inspect(|_| std::thread::sleep(std::time::Duration::from_millis(20)));
    assert!(tries.any(|_| shown()[0]["evidence"] == "named"));
    assert!(
        place
            .run(&["windows", Provider::MODEL])
            .success()
            .out()
            .contains("because a refusal named it")
    );
    place.run(&["windows", "--reset"]).success().says("Forgot 1 learnt window.");
    assert!(shown()[0].is_null());
}

#[test]
fn each_api_and_its_key_go_to_their_own_upstream() {
    let (place, anthropic) = (Workplace::new(), Provider::builder().start());
    let (_server, url) = serve(&place, &["--no-summary", "--anthropic-upstream", &anthropic.url()]);
    let root = url.strip_suffix(Api::Chat.path()).unwrap();
    for api in Api::ALL {
        handle_in(&post_as(
            &format!("key-{api:?}"),
            &format!("{root}{}", api.path()),
            api,
            &script(),
        ));
    }
    let keys = |provider: &Provider| {
        let all = provider.all_requests();
        std::collections::BTreeSet::from_iter(
            all.iter().map(|request| request.header("authorization").unwrap().to_owned()),
        )
    };
    assert!(keys(&anthropic).into_iter().eq(["Bearer key-Anthropic"]));
    assert!(keys(&place.provider).into_iter().eq([
        "Bearer key-Chat",
        "Bearer key-Gemini",
        "Bearer key-Responses"
    ]));
}
