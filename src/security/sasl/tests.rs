use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, EncodingKey, Header, get_current_timestamp};
use serde_json::{Value, json};

use super::scram::Prover;
use super::*;
use crate::cluster::MetadataRecord;
use crate::config::{BrokerConfig, Secret};

const SCRAM: Mechanism = Mechanism::Scram(ScramHash::Sha256);

fn open(more: &[(&str, &str)]) -> Sasl {
    let config = BrokerConfig::from_pairs(&[&[("listeners", "SASL_PLAINTEXT://:1")], more].concat()).unwrap();
    Sasl::open(config.security.channels["SASL_PLAINTEXT"].sasl.as_ref().unwrap()).unwrap()
}

fn with_user(user: &str, password: &str) -> Credentials {
    let (mut image, hash) = (Image::new(Default::default()), ScramHash::Sha256);
    let credential = scram::new_credential(hash, &Secret::new(password)).ok();
    image.apply(&MetadataRecord::CredentialSet { user: user.into(), hash, credential });
    Credentials::Stored(image.into())
}

/// Sends a first message, and then what `second` makes of the reply. Returns the user, or the cause for the log.
fn log_in(
    sasl: &Sasl,
    known: &Credentials,
    mechanism: Mechanism,
    first: &str,
    second: impl Fn(&str) -> String,
) -> Result<Admission, String> {
    let mut step = sasl.step(Exchange::begin(mechanism), first.as_bytes(), known);
    if let Ok(Progress::Continues { reply, exchange }) = step {
        step = sasl.step(exchange, second(str::from_utf8(&reply).unwrap()).as_bytes(), known);
    }
    match step {
        Ok(Progress::Admitted { admission, .. }) => Ok(admission),
        Ok(Progress::Continues { .. }) => panic!("a third step"),
        Err(failure) => Err(format!("{failure:?}")),
    }
}

/// The exchange of RFC 7677.
#[test]
fn proof_and_signature_are_those_of_the_standard() {
    let (user, password, nonce) = ("user".into(), Secret::new("pencil"), "rOprNGfwEbeRWgbNEkqO".into());
    let challenge = "r=rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0,s=W22ZaJ0SNY7soEsUEjb6gQ==,i=4096";
    let (proof, answer) = Prover { hash: ScramHash::Sha256, user, password, nonce }.prove(challenge).unwrap();
    assert!(proof.ends_with(",p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ="), "{proof}");
    assert_eq!(answer, "v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=");
}

#[test]
fn scram_admits_the_right_password_once_and_treats_an_unknown_user_like_any_other() {
    let (sasl, known) = (open(&[("sasl.enabled.mechanisms", "scram-sha-256")]), with_user("a,=b", "right"));
    let recorded = std::cell::RefCell::new(Vec::new());
    let attempt = |user, password| {
        let prover =
            Prover { nonce: "same".into(), ..Prover::new(ScramHash::Sha256, user, &Secret::new(password)).unwrap() };
        let prove = |challenge: &str| {
            let proof = prover.prove(challenge).unwrap().0;
            recorded.borrow_mut().push((challenge.split(',').nth(1).unwrap().to_owned(), proof.clone()));
            proof
        };
        log_in(&sasl, &known, SCRAM, &prover.first_message(), prove).map(|admission| admission.user)
    };
    assert_eq!(attempt("a,=b", "right").unwrap(), "a,=b");
    assert!(attempt("a,=b", "wrong").unwrap_err().contains("wrong password"));
    assert!([(); 2].iter().all(|()| attempt("c", "right").unwrap_err().contains("does not exist")));
    let recorded = recorded.into_inner();
    assert_eq!(recorded[2].0, recorded[3].0, "the salt of a user who does not exist");
    let replayed = log_in(&sasl, &known, SCRAM, "n,,n=a=2C=3Db,r=same", |_| recorded[0].1.clone());
    assert!(replayed.err().unwrap().contains("another exchange"));
}

#[test]
fn no_message_however_wrong_admits_anybody() {
    let jaas = r#"org.apache.kafka.common.security.plain.PlainLoginModule required user_a="secret" user_b="";"#;
    let sasl = open(&[
        ("sasl.enabled.mechanisms", "PLAIN,SCRAM-SHA-256"),
        ("listener.name.sasl_plaintext.plain.sasl.jaas.config", jaas),
    ]);
    let (known, mut random) = (with_user("a", "secret"), fastrand::Rng::with_seed(9092));
    let pieces = ["n,,", "n=", "a", "b", ",", "r=", "c=biws", ",p=", "=", "\0", "\0", "é", "AAAA"];
    for _ in 0..5000 {
        let [first, second] =
            [(); 2].map(|()| (0..random.usize(..8)).map(|_| random.choice(pieces).unwrap()).collect::<String>());
        for mechanism in [Mechanism::Plain, SCRAM] {
            assert!(log_in(&sasl, &known, mechanism, &first, |_| second.clone()).is_err(), "{first:?} {second:?}");
        }
    }
}

#[test]
fn token_must_be_signed_current_and_meant_for_this_cluster() {
    let [ours, other] = [(); 2].map(|()| {
        EncodingKey::from_ec_der(&rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap().serialize_der())
    });
    let file = tempfile::NamedTempFile::new().unwrap();
    let keys = json!({ "keys": [{ "kty": "unknown" }, Jwk::from_encoding_key(&ours, Algorithm::ES256).unwrap()] });
    std::fs::write(&file, keys.to_string()).unwrap();
    let sasl = open(&[
        ("sasl.enabled.mechanisms", "OAUTHBEARER"),
        ("sasl.oauthbearer.jwks.endpoint.url", &format!("file://{}", file.path().display())),
        ("listener.name.sasl_plaintext.oauthbearer.sasl.oauthbearer.expected.audience", "x,kafka"),
        ("sasl.oauthbearer.expected.issuer", "us"),
        ("connections.max.reauth.ms", "3600000"),
    ]);
    let show = |token: &str| {
        log_in(&sasl, &Credentials::OwnOnly, Mechanism::Bearer, &bearer::message(token), |_| "\u{1}".into())
    };
    let now = get_current_timestamp();
    let token = |key, claim: &str, value: Value| {
        let mut claims = json!({ "sub": "alice", "iss": "us", "aud": ["kafka"], "iat": now, "exp": now + 600 });
        claims[claim] = value;
        claims.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        jsonwebtoken::encode(&Header::new(Algorithm::ES256), &claims, key).unwrap()
    };
    let good = token(&ours, "scope", json!("any"));
    let admission = show(&good).unwrap();
    assert!(admission.user == "alice" && (500..=600).contains(&admission.lifetime.unwrap().as_secs()));
    let unsigned = format!("eyJhbGciOiJub25lIn0.{}.", good.split('.').nth(1).unwrap());
    for (token, cause) in [
        (unsigned, "not a signed JWT"),
        (token(&other, "scope", json!("any")), "signature"),
        (token(&ours, "exp", json!(now - 100)), "expired"),
        (token(&ours, "nbf", json!(now + 100)), "not valid yet"),
        (token(&ours, "iss", json!("them")), "issuer"),
        (token(&ours, "aud", json!("other")), "audience"),
        (token(&ours, "sub", json!(" ")), "no user"),
        (token(&ours, "aud", Value::Null), "lacks"),
        (token(&ours, "iss", Value::Null), "lacks"),
        (token(&ours, "exp", Value::Null), "lacks"),
        (token(&ours, "iat", Value::Null), "lacks"),
    ] {
        let refusal = show(&token).err().unwrap();
        assert!(refusal.contains(cause) && !refusal.contains(&token), "{cause}: {refusal}");
    }
}
