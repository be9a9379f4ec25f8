# Makes keys and certificates in the current directory, in the ways that people make them for PostgreSQL.
set -eu
umask 077

self_signed() {
    name=$1 subject=$2
    shift 2
    openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj "/CN=$subject" -keyout "$name.key" -out "$name.crt" "$@"
}

# With no extensions, OpenSSL before 3.2 makes a certificate of version 1.
issue() {
    name=$1 subject=$2 issuer=$3 days=$4 extensions=${5:-}
    openssl req -new -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj "/CN=$subject" -keyout "$name.key" -out "$name.csr"
    echo "$extensions" >"$name.ext"
    openssl x509 -req -in "$name.csr" -days "$days" -CA "$issuer.crt" -CAkey "$issuer.key" -CAcreateserial \
        ${extensions:+-extfile "$name.ext"} -out "$name.crt"
}

self_signed ca root
# This has the name of the real root, so only a signature tells the two apart.
self_signed other-ca root
self_signed self-signed localhost
self_signed other-self-signed localhost
self_signed self-signed-address elsewhere -addext subjectAltName=IP:127.0.0.1

issue named localhost ca 2 subjectAltName=DNS:localhost,IP:127.0.0.1
issue misnamed localhost ca 2 subjectAltName=DNS:db.example.com
issue common-name localhost ca 2 basicConstraints=CA:FALSE
issue plain localhost ca 2
issue expired localhost ca -1 subjectAltName=DNS:localhost
issue plain-expired localhost ca -1
issue intermediate intermediate ca 2 basicConstraints=critical,CA:TRUE
issue chained localhost intermediate 2 subjectAltName=DNS:localhost
cat intermediate.crt >>chained.crt

issue client talon ca 2 extendedKeyUsage=clientAuth
issue plain-client talon ca 2
issue other-client talon other-ca 2
issue someone-else someone ca 2
openssl pkey -in client.key -outform DER -out client.der
cat client.crt client.key >client+key.pem

printf '[ca]\ndefault_ca=it\n[it]\ndatabase=index\ncrlnumber=number\ndefault_md=sha256\ndefault_crl_days=2\n' >ca.cnf
: >index
echo 01 >number
openssl ca -config ca.cnf -cert ca.crt -keyfile ca.key -revoke misnamed.crt
mkdir revoked
openssl ca -config ca.cnf -cert ca.crt -keyfile ca.key -gencrl -out revoked/ca.crl
openssl rehash revoked

printf '%s\n' '# host:port:database:user:password' 'other:*:*:talon:wrong' 'localhost:*:postgres:talon:s?cr\:t' >passwords
printf '%s\n' '*:*:*:*:wrong' >wrong-passwords
