package web

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
)

// guard admits a request that has the token, or that is same-origin on a loopback listener.
type guard struct {
	token    string
	loopback bool
}

func (g guard) protect(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch {
		case g.hasToken(r), g.loopback && direct(r) && sameOrigin(r):
			next(w, r)
		case !sameOrigin(r):
			refuse(w, http.StatusForbidden, "requests from another origin are refused")
		case g.token == "":
			refuse(w, http.StatusForbidden, "set http.token in the pipeline file, or listen on loopback and connect to it directly")
		default:
			w.Header().Set("WWW-Authenticate", `Bearer realm="semel"`)
			refuse(w, http.StatusUnauthorized, "send http.token as the header Authorization: Bearer TOKEN")
		}
	}
}

func (g guard) hasToken(r *http.Request) bool {
	scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	// Hashes have one length, so the comparison does not give the token's away.
	got, want := sha256.Sum256([]byte(given)), sha256.Sum256([]byte(g.token))
	return g.token != "" && strings.EqualFold(scheme, "Bearer") && subtle.ConstantTimeCompare(got[:], want[:]) == 1
}

// direct reports whether the client itself addressed loopback. A site whose name was pointed at
// 127.0.0.1 (DNS rebinding) is same-origin to the browser, and shows only in Host.
func direct(r *http.Request) bool {
	return isLoopback(r.Host) && r.Header.Get("Forwarded") == "" && r.Header.Get("X-Forwarded-For") == ""
}

// sameOrigin is true for a client that is no browser, since that sends neither header.
func sameOrigin(r *http.Request) bool {
	if site := r.Header.Get("Sec-Fetch-Site"); site != "" {
		return site == "same-origin" || site == "none"
	}
	origin := r.Header.Get("Origin")
	return origin == "" || origin == "http://"+r.Host
}

func isLoopback(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	address, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && address.IsLoopback()
}
