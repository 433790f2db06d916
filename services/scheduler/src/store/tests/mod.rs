//! The store on real SQLite, with the real proxy before the scripted model.

mod overspending;

use std::time::Duration;

use regatta_runtime::Problem;
use tempfile::TempDir;

use super::*;

async fn open(rules: Rules) -> (TempDir, Store) {
    // Nothing here outlives its process, so the disk need not be waited for.
    let folder = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
    let store = Store::open(&Location::File(folder.path().join("db")), rules).await.unwrap();
    (folder, store)
}

#[tokio::test]
async fn a_token_is_for_one_use_by_its_viewer_within_fifteen_minutes() {
    let (_folder, store) = open(Rules::default()).await;
    let mut transaction = store.database.write().await.unwrap();
    let request = Request { id: None, digest: "" };
    insert_mission(&mut transaction, "m", &MissionSpec::default(), &request).await.unwrap();
    transaction.commit().await.unwrap();
    let at = |seconds| Viewing {
        mission_id: "m",
        task_id: "",
        viewer: "viewer",
        now: Duration::from_secs(seconds).as_micros() as i64,
    };
    let mint = async || store.mint(&at(0), "shown").await.unwrap().0;
    let redeem = async |viewing, token: &str| match store.redeem(&viewing, token).await {
        Ok(decided) => decided.digest,
        Err(error) => Problem::from(tonic::Status::from(error)).reason,
    };

    let token = mint().await;
    let stored: String = sqlx::query_scalar("SELECT hash FROM decision_tokens")
        .fetch_one(store.database.read())
        .await
        .unwrap();
    assert_eq!(stored, ids::sha256(&token));
    assert_eq!(redeem(Viewing { viewer: "other", ..at(1) }, &token).await, "TOKEN_UNKNOWN");
    assert_eq!(redeem(at(899), &token).await, "shown");
    assert_eq!(redeem(at(899), &token).await, "TOKEN_USED");
    assert_eq!(redeem(at(900), &mint().await).await, "TOKEN_EXPIRED");
    assert_eq!(redeem(Viewing { mission_id: "n", ..at(1) }, &mint().await).await, "TOKEN_UNKNOWN");
}

#[tokio::test]
async fn a_revoked_secret_never_comes_back_though_its_name_may() {
    let (_folder, store) = open(Rules::default()).await;
    let token = regatta_proto::Token { name: "workers".to_owned(), ..Default::default() };
    for secret in ["first", "second"] {
        assert!(store.create_token(&token, secret).await.unwrap());
        assert!(!store.create_token(&token, "another").await.unwrap());
        store.revoke_token("workers").await.unwrap().unwrap();
    }
    assert!(!store.create_token(&token, "first").await.unwrap());
    assert_eq!(store.token("first").await.unwrap(), None);
}
