// Fragment links are handled by script, because in a notebook's iframe they would load the notebook itself.
// The target receives a "linkfollowed" event whose `detail` holds the link's data attributes.
for (const link of document.querySelectorAll('a[href^="#"]')) {
  link.onclick = (event) => {
    event.preventDefault();
    const target = document.querySelector(link.getAttribute("href"));
    const section = target.closest("section");
    target.dispatchEvent(new CustomEvent("linkfollowed", { detail: link.dataset }));
    target.closest("details")?.setAttribute("open", "");
    section.scrollIntoView();
    (section.querySelector("#desk") ?? section.querySelector("h2")).focus({ preventScroll: true });
  };
}
