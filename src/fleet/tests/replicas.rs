//! Several replicas on one API server.

use std::collections::HashSet;

use futures_util::future::join_all;
use serde_json::{Value, json};

use super::{TestReplica, TestSite, assert_ran_in, assert_refused, eventually};
use crate::{
    dispatch::{Reply, ServerRole},
    fleet::sandbox::Sandbox,
};

/// Each replica asks twice, all at once. Gives the ids, and the refusals.
async fn race(replicas: &[TestReplica], arguments: Value) -> (Vec<String>, Vec<Reply>) {
    let calls = replicas.iter().chain(replicas).map(|replica| replica.call("initialize_sandbox", arguments.clone()));
    let (refused, made): (Vec<_>, Vec<_>) = join_all(calls).await.into_iter().partition(|reply| reply.is_error);
    (made.into_iter().map(|reply| reply.record.unwrap()["sandbox_id"].as_str().unwrap().to_owned()).collect(), refused)
}

#[tokio::test]
async fn keys_aliases_and_quotas_stay_exact_when_replicas_race() {
    for seed in 0..8 {
        let site = TestSite::shared(seed);
        let replicas = [(); 3].map(|()| site.replica(&[("MCP_MAX_SANDBOXES", "4")]));
        let (made, _) = race(&replicas, json!({"idempotency_key": "once"})).await;
        assert_eq!((made.len(), HashSet::<_>::from_iter(&made).len()), (6, 1), "seed {seed}");

        let dev = json!({"alias": "dev", "persistent": true});
        for (arguments, count, cause) in [(&dev, 1, "taken"), (&dev, 1, "taken"), (&json!({}), 2, "MCP_MAX_SANDBOXES")]
        {
            // The second race is for its files.
            if count == 1 {
                replicas[0].call("stop_sandbox", json!({"sandbox": "dev"})).await;
            }
            let (made, refused) = race(&replicas, arguments.clone()).await;
            assert_eq!(made.len(), count, "seed {seed}: {refused:?}");
            refused.iter().for_each(|reply| assert_refused(reply, cause));
        }
        assert_eq!((site.engine.ids().len(), replicas[1].listed().await.len()), (4, 4));
        let records = site.api.unwrap().state().objects.keys().filter(|(kind, _)| kind == "configmaps").count();
        assert_eq!(records, 4, "a proposal is left");
    }
}

#[tokio::test]
async fn replicas_fill_one_pool_and_hand_each_sandbox_out_once() {
    for seed in 0..4 {
        let site = TestSite::shared(seed);
        let replicas = [(); 2].map(|()| site.replica(&[("MCP_WARM_POOL_SIZE", "2")]).start());
        let is_full = async || replicas.iter().any(|replica| replica.0.context.warm_ready() == 2);
        eventually("the pool is full", is_full).await;
        let warm = site.engine.ids();
        let (made, refused) = race(&replicas, json!({})).await;
        assert_eq!((warm.len(), HashSet::<_>::from_iter(&made).len()), (2, 4), "seed {seed}: {refused:?}");
        assert!(warm.iter().any(|id| made.contains(id)));
        eventually("the pool is full again", async || site.engine.ids().len() >= 6).await;
        assert_eq!(replicas[0].0.context.store.pooled().await.unwrap().len(), 2);
    }
}

#[tokio::test]
async fn a_pool_of_other_settings_is_not_handed_out_and_goes_with_its_replica() {
    let site = TestSite::shared(0);
    let old = site.replica(&[("MCP_WARM_POOL_SIZE", "1")]).start();
    eventually("the pool is full", async || old.0.context.warm_ready() == 1).await;
    let unmasked = site.engine.ids().remove(0);
    let new = site.replica(&[("MCP_WARM_POOL_SIZE", "1"), ("MCP_SECRETS", "open"), ("MCP_AUTORUN", "report")]).start();
    let made = new.sandbox(json!({})).await;
    assert!(made != unmasked && site.engine.ids().contains(&unmasked));
    old.0.context.shut_down().await;
    eventually("the new pool is full", async || new.0.context.warm_ready() == 1).await;
    assert!(!site.engine.ids().contains(&unmasked));
    assert_ran_in(&new.run_in(&made).await, &made);
}

#[tokio::test]
async fn a_start_is_left_alone_while_its_replica_lives_and_cleared_once_it_does_not() {
    let site = TestSite::shared(0);
    let (first, second, gate) = (site.replica(&[]), site.replica(&[]), site.engine.close_gate());
    let arguments = json!({"alias": "dev", "persistent": true});
    let (started, ()) = tokio::join!(first.call("initialize_sandbox", arguments), async {
        eventually("it is starting", async || second.listed().await.len() == 1).await;
        assert_eq!(second.record("reconcile_fleet", json!({})).await["ended"], 0);
        site.api.as_ref().unwrap().state().objects.retain(|(kind, _), _| kind != "leases");
        assert_eq!(second.record("reconcile_fleet", json!({})).await["ended"], 1);
        // The first was only slow, and now makes its container.
        gate.cancel();
    });
    assert_refused(&started, "stopped while it started");
    assert!(site.engine.ids().is_empty() && site.engine.world().files.is_empty());
}

#[tokio::test]
async fn the_proposal_of_a_replica_that_died_blocks_nobody() {
    let site = TestSite::shared(0);
    let fleet = site.replica(&[]);
    let id = fleet.sandbox(json!({})).await;
    {
        let mut api = site.api.as_ref().unwrap().state();
        let mut left = api.objects[&("configmaps".to_owned(), id)].clone();
        let proposed =
            Sandbox { id: "sb-000000000000".to_owned(), alias: Some("dev".to_owned()), ..Sandbox::default() };
        left["metadata"]["name"] = proposed.id.as_str().into();
        left["data"] = json!({"proposal": json!({"sandbox": proposed, "made": 0}).to_string()});
        api.objects.insert(("configmaps".to_owned(), proposed.id), left);
    }
    let made = fleet.sandbox(json!({"alias": "dev"})).await;
    assert_ran_in(&fleet.run_in("dev").await, &made);
}

#[tokio::test]
async fn use_through_another_replica_keeps_a_sandbox_from_expiring() {
    let site = TestSite::shared(0);
    let (first, second) = (site.replica(&[]), site.replica(&[]));
    let used = first.sandbox(json!({"ttl_s": 1})).await;
    site.engine.world().containers.get_mut(&used).unwrap().activity = json!({"idle_ms": 0});
    first.sandbox(json!({"ttl_s": 1})).await;
    let _first = first.start();
    eventually("the unused one goes", async || site.engine.ids() == [&*used]).await;
    assert_ran_in(&second.run_in(&used).await, &used);
}

#[tokio::test]
async fn calls_go_on_while_the_api_server_is_away_and_nothing_is_lost() {
    let site = TestSite::shared(0);
    let (fleet, api) = (site.replica(&[]), site.api.as_ref().unwrap());
    let id = fleet.sandbox(json!({"alias": "dev"})).await;
    api.state().is_away = true;
    for (tool, arguments) in
        [("initialize_sandbox", json!({})), ("stop_sandbox", json!({"sandbox": "dev"})), ("reconcile_fleet", json!({}))]
    {
        assert_refused(&fleet.call(tool, arguments).await, "API server is not available");
    }
    assert_ran_in(&fleet.run_in("dev").await, &id);
    api.state().is_away = false;
    assert_eq!(fleet.listed().await[0]["status"], "running");
}
