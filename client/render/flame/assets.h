/* The files of web/, which embed.sh turns into strings at build time. */
#pragma once

extern const char asset_svg_css[], asset_svg_js[];
/* The style and the script go in place of the comments that name them. */
extern const char asset_page_html[], asset_page_css[], asset_page_js[];
