use super::*;

const PROVIDERS: &str = "\
config.providers=file, dir, env
config.providers.file.class=org.apache.kafka.common.config.provider.FileConfigProvider
config.providers.dir.class=org.apache.kafka.common.config.provider.DirectoryConfigProvider
config.providers.env.class=org.apache.kafka.common.config.provider.EnvVarConfigProvider
config.providers.env.param.allowlist.pattern=ZONE.*
";

#[test]
fn references_are_filled_in_from_a_file_a_folder_and_a_variable() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("p"), "site = a:b\r\n").unwrap();
    std::fs::write(folder.path().join("count"), "7\n").unwrap();
    let path = folder.path().display();
    let flags = [
        &*format!("broker.rack=${{file:{path}/p:site}}-${{env:ZONE}}-${{vault:x}}"),
        &format!("num.partitions=${{dir:{path}:count}}"),
    ];
    let loaded = load_all(PROVIDERS, &[("ZONE", "${env:ZONE}")], &flags).unwrap();
    assert_eq!((loaded.config.rack.unwrap(), loaded.config.num_partitions), ("a:b-${env:ZONE}-${vault:x}".into(), 7));
    assert_eq!(loaded.notices, []);
}

#[test]
fn reference_that_cannot_be_filled_in_stops_the_start() {
    let stops = |value: &str, part| {
        let flags = ["config.providers.dir.param.allowed.paths=/allowed", &format!("ssl.key.password={value}")];
        assert_stops(PROVIDERS, &flags, &["ssl.key.password", part]);
    };
    stops("${env:ZONE}", "no such variable");
    stops("${env:HOME}", "allowlist.pattern");
    stops("${file:/dev/null:key}", "no such key");
    stops("${dir:/allowed/../other:key}", "allowed.paths");
    assert_stops(PROVIDERS, &["config.providers.env.class=com.example.Vault"], &["\"env\"", "plug-in"]);
}
