//! Tests that a lack of file descriptors is not taken for damage.

use std::process::Command;

use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};
use talon_standins::{Output, Site};

use super::server_after_calls;
use crate::rig::{ALLOWED, ask, eventually};

#[tokio::test]
async fn a_server_with_no_descriptor_left_goes_on_and_writes_its_checkpoint_later() {
    let mut rig = server_after_calls(1).await;
    let server = Pid::from_raw(rig.server().pid().cast_signed());
    let none_left = Rlimit { current: Some(0), ..getrlimit(Resource::Nofile) };
    let usual = prlimit(server, Resource::Nofile, none_left).unwrap();
    // The supervisor's connection is open already.
    assert_eq!(rig.send(&ask("hello")).await, ALLOWED);
    eventually(async || {
        let messages = rig.site.read("serve.log").unwrap();
        assert!(!messages.contains("lost its journal"), "{messages}");
        messages.contains("the checkpoint is late")
    })
    .await;

    prlimit(server, Resource::Nofile, usual).unwrap();
    // The head is asked for each time. The server may have failed to read its files meanwhile, and
    // the log grows again once it has read them.
    let head = || rig.site.run("log checkpoint").unwrap();
    eventually(async || rig.site.read("data/checkpoint").unwrap() == head()).await;
    assert_eq!(rig.send(&ask("hello")).await, ALLOWED);
    rig.stop().await;
}

fn run_with_descriptors(site: &Site, words: &str, descriptors: u32) -> Output {
    let talon = site.command(words);
    let mut limited = Command::new("sh");
    limited.arg("-c").arg(format!("ulimit -n {descriptors} && exec \"$0\" \"$@\""));
    limited.arg(talon.get_program()).args(talon.get_args());
    limited.current_dir(site.path("")).env_clear().env("HOME", site.path(""));
    Output::of(&mut limited).unwrap()
}

#[tokio::test]
async fn commands_that_run_out_of_descriptors_say_so_and_give_up_no_record() {
    let mut rig = server_after_calls(3).await;
    rig.stop().await;
    let commands = [
        ("log verify", "The log is intact"),
        ("replay check", "derive"),
        ("log recover --accept-loss --reason none", "the log is intact"),
    ];
    for (words, verdict) in commands {
        let mut shortages = 0;
        // With fewer than this, the program cannot start its threads.
        for descriptors in 12.. {
            let output = run_with_descriptors(&rig.site, words, descriptors);
            let said = output.stdout + &output.stderr;
            if said.contains(verdict) {
                break;
            }
            let context = format!("`{words}` with {descriptors} descriptors: {said}");
            assert!(said.contains("Too many open files"), "{context}");
            assert!(!said.contains("talon restore") && !output.success, "{context}");
            shortages += 1;
        }
        assert!(shortages > 0, "`{words}` never ran out");
    }
}
