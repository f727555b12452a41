// Asks for this page again, with the token. That is kept in localStorage, which no other port sees.
// The request blocks and the reply is written into the parser, so that the browser treats it as the
// page it was loading: anchors, Back and scroll positions work as they do anywhere.
{
  const offered = () => location.hash.match(/^#token=(\w+)$/)?.[1];
  const ask = (token) => {
    const request = new XMLHttpRequest();
    request.open("GET", location.href, false);
    request.setRequestHeader("Authorization", `Bearer ${token}`);
    request.send();
    return request;
  };

  let reply = offered() && ask(offered());
  // An old address must not displace a token that works.
  if (reply && reply.status !== 401) localStorage.token = offered();
  else reply = ask(localStorage.token);
  history.replaceState(null, "", reply.responseURL + (offered() ? "" : location.hash));
  document.write(reply.responseText);

  // Pasting the address over an open page loads nothing by itself.
  addEventListener("hashchange", () => offered() && location.reload());
}
