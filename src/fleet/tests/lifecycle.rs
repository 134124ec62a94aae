//! One process, with either store.

use futures_util::future::join_all;
use serde_json::json;

use super::{TestSite, assert_ran_in, assert_refused, eventually, user};
use crate::dispatch::{Caller, ServerRole};

#[tokio::test]
async fn sandboxes_aliases_and_quotas_belong_to_their_owner() {
    for site in TestSite::both() {
        let fleet = site.replica(&[("MCP_MAX_SANDBOXES_PER_USER", "1"), ("MCP_MAX_SANDBOXES", "2")]);
        let make =
            async |subject, alias| fleet.call_as(user(subject), "initialize_sandbox", json!({"alias": alias})).await;
        let first = make("a", "dev").await.record.unwrap()["sandbox_id"].take();
        assert_refused(&make("a", "more").await, "MCP_MAX_SANDBOXES_PER_USER");
        let second = make("b", "dev").await.record.unwrap()["sandbox_id"].take();
        assert_refused(&make("c", "dev").await, "limit of 2 sandboxes");

        let run =
            async |caller, name| fleet.call_as(caller, "run_bash", json!({"sandbox": name, "command": "true"})).await;
        assert_ran_in(&run(user("b"), json!("dev")).await, second.as_str().unwrap());
        assert_refused(&run(user("b"), first.clone()).await, "No sandbox is named");
        assert_refused(&run(Caller::default(), json!("dev")).await, "No sandbox is named");
        assert_refused(&fleet.call_as(user("b"), "stop_sandbox", json!({"sandbox": first})).await, "No sandbox");
        assert_refused(&fleet.call_as(user("a"), "get_fleet_status", json!({})).await, "fleet:admin");
    }
}

#[tokio::test]
async fn an_alias_names_its_latest_sandbox_and_only_old_records_without_files_are_forgotten() {
    for site in TestSite::both() {
        let fleet = site.replica(&[("MCP_TRANSIENT_GC_DAYS", "0")]);
        let mut ids = Vec::new();
        for persistent in [false, true] {
            ids.push(fleet.sandbox(json!({"alias": "dev", "persistent": persistent})).await);
            for client in 0..20 {
                fleet.record("attach_sandbox", json!({"sandbox": "dev", "client_name": client.to_string()})).await;
            }
            assert_eq!(
                fleet.record("stop_sandbox", json!({"sandbox": "dev"})).await["sandbox_id"],
                *ids.last().unwrap()
            );
        }
        assert_refused(&fleet.run_in("dev").await, &ids[1]);
        assert_eq!(fleet.0.context.store.forget_ended(0).await, Ok(0));
        assert_eq!(fleet.record("collect_garbage", json!({})).await["records_removed"], 1);
        assert_refused(&fleet.run_in(&ids[0]).await, "No sandbox is named");
        assert_eq!(fleet.listed().await[0]["clients"][0]["client_name"], "4");
    }
}

#[tokio::test]
async fn a_death_is_recorded_and_the_files_come_back_even_after_a_failed_restart() {
    for site in TestSite::both() {
        let fleet = site.replica(&[("MCP_MAX_SANDBOXES", "1")]);
        let id = fleet.sandbox(json!({"persistent": true})).await;
        site.engine.world().containers[&id].killed.cancel();
        eventually("it is removed unasked", async || site.engine.ids().is_empty()).await;
        assert_refused(&fleet.run_in(&id).await, "(died): it was killed");

        site.engine.world().start_refusal = Some("no room".to_owned());
        let other_image = json!({"alias": id, "persistent": true, "image": "other"});
        assert_refused(&fleet.call("initialize_sandbox", other_image).await, "no room");
        assert_refused(&fleet.call("initialize_sandbox", json!({"persistent": true})).await, "no room");
        assert!(site.engine.ids().is_empty() && site.engine.world().files.iter().eq([&id]));

        site.engine.world().start_refusal = None;
        assert_eq!(fleet.sandbox(json!({"alias": id, "persistent": true})).await, id);
        assert!(site.engine.world().containers[&id].spec.image.id.contains("agent-workspace-mcp"));
        assert_ran_in(&fleet.run_in(&id).await, &id);
    }
}

#[tokio::test]
async fn a_stop_that_the_engine_misses_is_completed_later() {
    for site in TestSite::both() {
        let fleet = site.replica(&[]);
        let id = fleet.sandbox(json!({"persistent": true})).await;
        site.engine.world().is_away = true;
        assert_refused(&fleet.call("stop_sandbox", json!({"sandbox": id, "delete_data": true})).await, "on record");
        site.engine.world().is_away = false;
        site.engine.world().files.insert("sb-000000000000".to_owned());
        let collected = fleet.record("collect_garbage", json!({})).await;
        assert_eq!([&collected["containers_removed"], &collected["files_deleted"]], [1, 1]);
        assert_eq!(collected["unknown_files"], json!(["sb-000000000000"]));
    }
}

#[tokio::test]
async fn only_a_sandbox_with_no_job_expires() {
    for site in TestSite::both() {
        let fleet = site.replica(&[]);
        let busy = fleet.sandbox(json!({"ttl_s": 1})).await;
        site.engine.world().containers.get_mut(&busy).unwrap().activity = json!({"busy": true});
        let idle = fleet.sandbox(json!({"ttl_s": 1})).await;
        let fleet = fleet.start();
        eventually("the idle one goes", async || site.engine.ids() == [&*busy]).await;
        assert_refused(&fleet.run_in(&idle).await, "idle for 1 s");
        assert_ran_in(&fleet.run_in(&busy).await, &busy);
    }
}

#[tokio::test]
async fn the_pool_is_nobodys_and_only_persistent_sandboxes_outlast_the_fleet() {
    for site in TestSite::both() {
        let fleet = site.replica(&[("MCP_WARM_POOL_SIZE", "2"), ("MCP_MAX_SANDBOXES", "2")]).start();
        eventually("the pool is full", async || fleet.0.context.warm_ready() == 2).await;
        let warm = site.engine.ids();
        assert!(fleet.listed().await.is_empty());
        assert_refused(&fleet.run_in(&warm[0]).await, "No sandbox is named");

        assert!(warm.contains(&fleet.sandbox(json!({})).await));
        let kept = fleet.sandbox(json!({"persistent": true})).await;
        assert_refused(&fleet.call("initialize_sandbox", json!({})).await, "MCP_MAX_SANDBOXES");
        eventually("the pool is full again", async || fleet.0.context.warm_ready() == 2).await;
        assert_eq!(site.engine.ids().len(), 4);
        fleet.0.context.shut_down().await;
        assert_eq!(site.engine.ids(), [kept]);
    }
}

#[tokio::test]
async fn a_pull_outlasts_its_call_and_later_calls_join_it() {
    let site = TestSite::single();
    let (fleet, gate) = (site.replica(&[]), site.engine.close_gate());
    site.engine.world().lacks_images = true;
    let impatient = Caller::default();
    let ask = |image: String| fleet.call_as(impatient.clone(), "initialize_sandbox", json!({"image": image}));
    let (replies, ()) = tokio::join!(join_all((0..16).map(|number| ask(format!("image{number}")))), async {
        eventually("all are being pulled", async || site.engine.world().pulls == 16).await;
        assert_refused(&ask("one-more".to_owned()).await, "16 other images");
        impatient.cancel.cancel();
    });
    replies.iter().for_each(|reply| assert_refused(reply, "The pull goes on"));
    let progress = std::sync::Arc::<parking_lot::Mutex<String>>::default();
    let patient = Caller { progress: Some(progress.clone()), ..Caller::default() };
    let (reply, ()) = tokio::join!(fleet.call_as(patient, "initialize_sandbox", json!({"image": "image0"})), async {
        eventually("it has joined", async || progress.lock().starts_with("Pulling")).await;
        gate.cancel();
    });
    assert!(!reply.is_error, "{}", reply.text);
    assert_eq!(site.engine.world().pulls, 16);
}

#[tokio::test]
async fn the_engines_warnings_and_a_commands_exit_code_come_through() {
    let site = TestSite::single();
    let fleet = site.replica(&[]);
    site.engine.world().warnings = vec!["Limitation discarded.".to_owned()];
    for alias in ["a", "b"] {
        let made = fleet.record("initialize_sandbox", json!({"alias": alias})).await;
        assert_eq!(made["notes"], json!(["the engine warns: Limitation discarded."]));
    }
    assert_eq!(
        fleet.record("get_fleet_status", json!({})).await["engine"]["warnings"],
        json!(["Limitation discarded."])
    );
    let arguments = serde_json::from_value(json!({"sandbox": "a", "command": "exit 3"})).unwrap();
    assert_eq!(fleet.0.call("run_bash", arguments, Caller::default()).await.1.exit_code, Some(3));
}

#[tokio::test]
async fn an_older_server_is_warned_of_and_never_stands_in_for_the_guard() {
    let (plain, guarded) = (TestSite::single(), TestSite::single());
    plain.engine.world().has_old_server = true;
    let made = plain
        .replica(&[("MCP_SECRETS", "open"), ("MCP_AUTORUN", "report"), ("MCP_COMMAND_NETWORK", "on")])
        .record("initialize_sandbox", json!({}))
        .await;
    assert!(made["notes"][0].as_str().unwrap().contains("another release"), "{made}");

    guarded.engine.world().has_old_server = true;
    let fleet = guarded.replica(&[]);
    assert_refused(&fleet.call("initialize_sandbox", json!({})).await, "would ignore the guard");
    assert!(guarded.engine.ids().is_empty());
}
