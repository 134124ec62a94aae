use super::{SecretFormat::*, *};

fn found(format: SecretFormat, text: &str) -> Vec<String> {
    let mut all = Vec::<SecretValue>::new();
    for secret in of_file("file", format, text) {
        if all.iter().all(|each| each.value != secret.value) {
            all.push(secret);
        }
    }
    all.iter().map(|secret| format!("{} {}", secret.name, secret.value)).collect()
}

#[test]
fn values_are_found_as_people_write_them() {
    for (format, text, wanted) in [
        (Env, "API_TOKEN=dummy-0001\n", &["API_TOKEN dummy-0001"][..]),
        (Env, "export  DB_PASS = 'dummy 0001' # old\n", &["DB_PASS dummy 0001"]),
        (Env, "# API_KEY=dummy#0001 # old", &["API_KEY dummy#0001"]),
        (
            Env,
            "not an assignment\nA_KEY=\"dummy-0001\nB_KEY=\"dummy-0002\"\n",
            &["A_KEY dummy-0001", "B_KEY dummy-0002"],
        ),
        (Env, "A_KEY=\"dummy-0001\ndummy-0002\"\n", &["A_KEY dummy-0001", "A_KEY dummy-0002"]),
        (Env, r#"A_KEY="dummy\$0001""#, &[r"A_KEY dummy\$0001", "A_KEY dummy$0001"]),
        (Env, "URL=postgres://app:dummy%400001@db/app", &["URL dummy%400001", "URL dummy@0001"]),
        (Env, "URL=postgres://app:dummy/0@01@db/app", &["URL dummy/0@01"]),
        (Env, "URL=redis://:dummy@0001@db:6379", &["URL dummy@0001"]),
        (Env, "URL=mysql://app:dum1@db", &["URL ://app:dum1"]),
        (Env, "URL=postgres://app:1dummy/001@db/app", &["URL 1dummy/001"]),
        (Env, "PG='host=db password=dummy-0001'", &["PG dummy-0001"]),
        (Env, "OPTIONS=-Xmx1g -Ddb.password=dummy-0001", &["OPTIONS dummy-0001"]),
        (Env, r#"ACCOUNT={"id":"dummy-0002","client_secret":"dummy-0001"}"#, &["client_secret dummy-0001"]),
        (Env, "HEADERS='Authorization=Bearer dummy-0001'", &["HEADERS dummy-0001"]),
        (Env, "A_KEY: dummy-0001", &["A_KEY dummy-0001"]),
        (Env, "A_KEY=${A_KEY:-dummy-0001}", &["A_KEY dummy-0001"]),
        (Env, "DB=Server=db;Password=dummy-0001;", &["DB dummy-0001"]),
        (Env, "//example.com/:_authToken=dummy-0001", &["_authToken dummy-0001"]),
        (Env, "A_KEY: ZHVtbXktMDAwMQ==", &["A_KEY ZHVtbXktMDAwMQ=="]),
        (Env, "A_KEY=dummy-0001#old", &["A_KEY dummy-0001#old", "A_KEY dummy-0001"]),
        (Env, "A_KEY=${B-${C:=dummy-0001}}", &["A_KEY dummy-0001"]),
        (Env, "'A_KEY'=`dummy-0001`", &["A_KEY dummy-0001"]),
        (Env, "A_KEY=dummy$$0001", &["A_KEY dummy$$0001", "A_KEY dummy$0001"]),
        (Env, r"A_KEY='du\'mmy-0001'", &[r"A_KEY du\'mmy-0001", "A_KEY du'mmy-0001"]),
        (Env, "A_KEY=\"dummy-0001\ndummy-0002\" # old\n", &["A_KEY dummy-0001", "A_KEY dummy-0002"]),
        (Env, "LIVE=dummy-0001\nA_KEY=${LIVE}", &["LIVE dummy-0001"]),
        (Env, "DB_PASS = 'sunshine'", &["DB_PASS DB_PASS = 'sunshine", "DB_PASS DB_PASS=sunshine"]),
        (Env, "PIN_PASS=Xk4!p9z", &["PIN_PASS Xk4!p9z"]),
        (Env, "VENDOR=4f9a1c77e2b0dummy", &["VENDOR 4f9a1c77e2b0dummy"]),
        (Env, "RPC=https://example.com/v2/4f9a1c77e2b0dummy?a=b", &["RPC 4f9a1c77e2b0dummy"]),
        (Pgpass, r"db:5432:app:app:dummy\:01", &[r"password dummy\:01", "password dummy:01"]),
        (Other, r#"env = { A_KEY = "dummy-0001", B = "dummy-0002" }"#, &["A_KEY dummy-0001"]),
        (Other, r#"{"args": ["--api-key", "dummy-0001", "dummy-0002"]}"#, &["api-key dummy-0001"]),
        (Other, r#"{"headers": {"Authorization": "Bearer dummy-0001"}}"#, &["Authorization dummy-0001"]),
        (Other, r#"{"db_password": {"value": "dummy-0001"}}"#, &["db_password dummy-0001"]),
        (Other, r#"{"auth": "bWU6ZHVtbXktMDAwMQ=="}"#, &["auth bWU6ZHVtbXktMDAwMQ==", "auth dummy-0001"]),
        (Other, "<a><password>dummy-0001</password></a>", &["password dummy-0001"]),
        (Other, r#"<add key="ClearTextPassword" value="dummy-0001" />"#, &["ClearTextPassword dummy-0001"]),
        (Netrc, "machine a login me password dummy-0001\n", &["password dummy-0001"]),
        (Other, "[index]\nusername = __token__\npassword: dummy-0001\n", &["password dummy-0001"]),
        (Other, r#"{"a": {"apiKey": "dummy-0001", "id": "dummy-0002"}}"#, &["apiKey dummy-0001"]),
        (
            Other,
            "keys:\n- dummy-0001 # old\n- 'dummy 0002'\nhosts:\n- dummy-0003",
            &["keys dummy-0001", "keys dummy 0002"],
        ),
        (Other, "a:\n  token: >-\n    dummy: 0001\n  host: dummy-0002\n", &["token dummy: 0001"]),
        (Other, "keys:\n  - id: dummy-0002\n    secret: dummy-0001\n", &["secret dummy-0001"]),
        (Other, "ZHVtbXktMDAwMQ==\n", &["file ZHVtbXktMDAwMQ=="]),
    ] {
        assert_eq!(found(format, text), wanted, "{text}");
    }
}

#[test]
fn a_key_is_masked_line_by_line_and_a_certificate_is_not() {
    let block = |kind| format!("-----BEGIN {kind}-----\nProc-Type: 4\nZHVtbXkx\nZHVtbXky\n-----END {kind}-----\n");
    assert_eq!(found(Other, &block("RSA PRIVATE KEY")), ["file ZHVtbXkx", "file ZHVtbXky"]);
    assert_eq!(found(Other, &block("CERTIFICATE")), [""; 0]);
    let in_one_line = format!("SIGNER=\"{}\"", block("PRIVATE KEY").replace('\n', r"\n"));
    assert_eq!(found(Env, &in_one_line), ["SIGNER ZHVtbXkx", "SIGNER ZHVtbXky"]);
}

#[test]
fn an_address_is_a_secret_only_if_it_could_hold_one() {
    for (line, is_secret) in [
        ("AUTH_URL=http://localhost:3000", false),
        ("TOKEN_ENDPOINT=https://login.example.com/oauth2/v2.0/token", false),
        ("AUTH_URI=https://example.com/.well-known/openid-configuration", false),
        ("AUTH_URL=https://example.com/in/4f9a1c77e2b0", true),
        ("AUTH_URL=https://example.com/in/20260001", true),
        ("AUTH_URL=https://example.com/?k=4f9a1c77", true),
        ("AUTH_URL=https://4f9a1c77@example.com", true),
        ("AUTH_URL=dummy:value", true),
        ("WEBHOOK_URL=https://4f9a1c77.example.com", true),
        ("API_KEY=https://example.com", true),
    ] {
        assert_eq!(!found(Env, line).is_empty(), is_secret, "{line}");
    }
}

#[test]
fn ordinary_values_are_no_secrets() {
    let text = "PORT=3000\nHOST=db.example.com\nDB_PASSWORD=postgres\nB_KEY=${OTHER_KEY}\n\
                KEY_FILE=certs/server.key\nURL=postgres://postgres:postgres@db/app\nAUTH_MODE=disabled\n\
                SITE=https://example.com:8443/@someone\nTOKENIZERS_PARALLELISM=not-today\nC_KEY=[secret:API_TOKEN]\n";
    assert_eq!(found(Env, text), [""; 0]);
}

#[test]
fn settings_about_secrets_are_no_secrets() {
    let text = "CACHE_KEY_PREFIX=shop_api\nTOKEN_COOKIE_NAME=access_token\nMAX_TOKENS=4096\nSORT_KEY=created_at\n\
                API_KEY=your-api-key-here\nCLIENT_ID=4f9a1c77e2b0dummy\nNEXT_PUBLIC_MAPS_KEY=4f9a1c77e2b0dummy\n\
                JWT_SECRET=\nDATABASE_DSN=sqlite:///app.db\nURL=postgres://shop:shop@db/shop\n";
    assert_eq!(found(Env, text), [""; 0]);
    let text =
        r#"{"key": "state/network", "password": "Enter it again", "secretName": "shop-db", "token": "${env:A}"}"#;
    assert_eq!(found(Other, text), [""; 0]);
}

#[test]
fn hosts_are_found_in_urls_and_under_their_names() {
    let text = "URL=postgres://app:dummy-01@DB.example.com:5432/app\nSMTP_HOST=mail.example.com:25\nNAME=a.example.com\n\
                //registry.example.com/:_authToken=dummy-02\nREDIS_HOST=${OTHER}\n";
    assert_eq!(Vec::from_iter(hosts(Env, text)), ["db.example.com", "mail.example.com", "registry.example.com"]);
    assert_eq!(Vec::from_iter(hosts(Netrc, "machine a.example.com login me")), ["a.example.com"]);
}
